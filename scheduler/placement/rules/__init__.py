"""Kubernetes' scheduling rules, one module each. `interface` says what a rule provides."""
