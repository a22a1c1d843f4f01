"""Throttling: slowing pods in place, by their CPU limits, and restoring them."""
