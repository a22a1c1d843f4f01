"""Relief: evicting pods to bring a node back under its limit, or a site under its budget."""
