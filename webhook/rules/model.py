"""The plain data that admission's rules take and give."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, annotations_of, dig
from webhook.rules.terms import Term

INJECTION_LABEL = "berth.dev/injection"
ENABLED = "enabled"
AUDIT = "audit"


@dataclass(frozen=True)
class Placement:
    """A bundle of scheduling constraints in Kubernetes' own syntax."""

    source: str
    """Who asks for it, as messages should put it."""
    is_own: bool = True
    """Whether the pod asks for it, rather than its namespace."""
    required: Sequence[Json] = ()
    """ORed node selector terms."""
    preferred: Sequence[Json] = ()
    tolerations: Sequence[Json] = ()
    spread: Sequence[Json] = ()
    binds: bool = False
    """Whether no pod may go without its required terms."""

    @functools.cached_property
    def terms(self) -> list[Term]:
        return [Term.parse(each) for each in self.required]


@dataclass(frozen=True)
class Settings:
    scheduler_name: str = DEFAULT_SCHEDULER_NAME
    require_grant: bool = False
    profiles: Mapping[str, Placement] = field(default_factory=dict)
    metrics: Sequence[str] | None = None
    """The scorer's, if they are known."""
    has_gate: bool = True
    """Without a scheduler to remove it, a gate would hold pods for ever."""
    leaves_binding: bool = False
    """To the cluster's scheduler: a pod that asks for Berth's is gated instead."""


@dataclass(frozen=True)
class Namespace:
    name: str
    mode: str | None = None
    """ENABLED, AUDIT, or None for a namespace that has not opted in."""
    annotations: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, obj: Json) -> "Namespace":
        mode = dig(obj, "metadata", "labels", INJECTION_LABEL)
        return cls(
            name=dig(obj, "metadata", "name") or "",
            mode=mode if mode in (ENABLED, AUDIT) else None,
            annotations=annotations_of(obj),
        )


@dataclass
class Verdict:
    """Messages name no list index, so that an UPDATE's old and new faults can be compared."""

    patch: list[Json] = field(default_factory=list)
    denials: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def audited(self) -> "Verdict":
        """With no patch, and with each denial as a warning."""
        denials = [f"Berth would deny this: {denial}" for denial in self.denials]
        return Verdict(warnings=denials + self.warnings)
