"""Ranks nodes by TOPSIS over Prometheus metrics."""
