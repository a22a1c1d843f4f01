"""The running scorer, and its routes."""
