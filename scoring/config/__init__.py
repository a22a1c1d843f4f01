"""The scorer's config, and the criteria and impact that it gives a fleet."""
