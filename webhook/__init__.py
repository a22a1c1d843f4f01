"""Admission: annotations become a placement, and the placement a JSON Patch."""
