"""The cluster as the scheduler knows it, trimmed to what the rules read."""
