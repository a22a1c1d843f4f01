"""Manifest files: the objects in them, and editing their YAML in place."""
