"""Ranking the nodes of a snapshot. No I/O."""
