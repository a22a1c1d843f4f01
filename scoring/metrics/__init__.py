"""Querying Prometheus, and reading its results as measurements."""
