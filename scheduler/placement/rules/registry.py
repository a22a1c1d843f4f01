"""Every rule, in kube-scheduler's order. A node is reported under the first that refuses it."""

from importlib import import_module

from scheduler.placement.rules.interface import Reads, Rule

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
RULES: list[Rule] = [import_module(f"scheduler.placement.rules.{name}").RULE for name in _MODULES]
SOFT_RULES = [rule for rule in RULES if rule.weight]
RULES_OF_NODES = [rule for rule in RULES if rule.reads is Reads.NODES_AND_NEEDS]
OTHER_RULES = [rule for rule in RULES if rule.reads is Reads.ANYTHING]
RULES_BEYOND_EVICTION = [rule for rule in RULES if not rule.eviction_helps]
