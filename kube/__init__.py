"""Kubernetes: its API, its value types, and Berth's annotation keys."""
