"""Every rule, in kube-scheduler's order. A node is reported under the first that refuses it."""

from importlib import import_module

from scheduler.cache.cluster import Change
from scheduler.rules.interface import Rule

_MODULES = (
    "gates",
    "unsupported",
    "claims",
    "cordons",
    "taints",
    "node_affinity",
    "features",
    "ports",
    "devices",
    "resources",
    "exclusive_volumes",
    "csi_drivers",
    "attach_limits",
    "bound_volumes",
    "late_binding",
    "spread",
    "pod_affinity",
)
RULES: list[Rule] = [import_module(f"scheduler.rules.{name}").RULE for name in _MODULES]
RULES_WITHOUT_VOLUMES = [rule for rule in RULES if Change.STORAGE not in rule.wakes_on]
"""All that a pod with no volume need be asked."""
SOFT_RULES = [rule for rule in RULES if rule.weight]
