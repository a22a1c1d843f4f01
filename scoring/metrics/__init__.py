"""Querying Prometheus."""
