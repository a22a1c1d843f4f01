"""Berth beside OPA and kube-scheduler, on the sandbox."""
