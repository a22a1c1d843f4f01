"""Finding a pod its node: Kubernetes' rules, the ranking and preemption."""
