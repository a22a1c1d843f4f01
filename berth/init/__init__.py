"""What `berth init` finds in Prometheus, and the config that it writes for it."""
