"""What Berth's parts share of Kubernetes: its API, its value types and its file formats."""
