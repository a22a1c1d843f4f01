"""Manifest files: reading them, mutating their workloads, and editing their YAML in place."""
