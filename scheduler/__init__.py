"""The lightweight scheduler: filters by Kubernetes' rules, ranks by the scorer, binds."""
