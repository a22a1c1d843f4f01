"""A real control plane and Prometheus on loopback, for the demo, tests and benchmarks."""
