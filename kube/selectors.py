"""Label and node selectors, as hashable values."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kube.objects import Json, dig

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_OPPOSITES = {"In": "NotIn", "NotIn": "In", "Exists": "DoesNotExist", "DoesNotExist": "Exists"}
_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


def as_int64(text: str) -> int | None:
    if len(text) <= 63 and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return None


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    @classmethod
    def parse(cls, expression: Json) -> "Requirement":
        return cls(
            expression.get("key") or "",
            expression.get("operator") or "",
            frozenset(expression.get("values") or ()),
        )

    @property
    def bound(self) -> int | None:
        """The operand of Gt or Lt; None where it is not one integer."""
        return as_int64(next(iter(self.values))) if len(self.values) == 1 else None

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value (None for no label) meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value is not None:
                number = as_int64(value)
                bound = self.bound
                if number is not None and bound is not None:
                    return number > bound if self.operator == "Gt" else number < bound
        return False

    def negated(self) -> "Requirement":
        """Of a label selector's, which compare no numbers."""
        return self._replace(operator=_OPPOSITES[self.operator])

    def as_json(self) -> Json:
        values = {"values": sorted(self.values)} if self.values else {}
        return {"key": self.key, "operator": self.operator, **values}

    def __str__(self) -> str:
        values = f" [{', '.join(sorted(self.values))}]" if self.values else ""
        return f"{self.key} {self.operator}{values}"


Requirements = tuple[Requirement, ...]


class NodeTerm(NamedTuple):
    """ANDed requirements on a node's labels and on its name. An empty term matches no node."""

    labels: Requirements
    fields: Requirements

    @classmethod
    def parse(cls, term: Json | None) -> "NodeTerm":
        term = term or {}
        return cls(_parsed(term.get("matchExpressions")), _parsed(term.get("matchFields")))

    @property
    def is_empty(self) -> bool:
        return not (self.labels or self.fields)


def equalities(labels: Mapping[str, str | None] | None) -> Requirements:
    """A `nodeSelector` or `matchLabels` mapping, as requirements."""
    if not labels:
        return ()
    return tuple(
        Requirement(key, "In", frozenset([value or ""])) for key, value in sorted(labels.items())
    )


def label_selector(selector: Json | None) -> Requirements | None:
    """None selects nothing, and () everything."""
    if selector is None:
        return None
    return equalities(selector.get("matchLabels")) + _parsed(selector.get("matchExpressions"))


def selects(selector: Requirements | None, labels: Mapping[str, str]) -> bool:
    return selector is not None and all(each.accepts(labels.get(each.key)) for each in selector)


def required_node_terms(spec: Json) -> tuple[NodeTerm, ...] | None:
    """The pod's ORed node affinity terms. None means no constraint, and () matches nothing."""
    return node_terms(dig(spec, "affinity", "nodeAffinity", REQUIRED))


def node_terms(selector: Json | None) -> tuple[NodeTerm, ...] | None:
    if selector is None:
        return None
    return tuple(NodeTerm.parse(term) for term in selector.get("nodeSelectorTerms") or ())


def _parsed(expressions: Iterable[Json] | None) -> Requirements:
    return tuple(map(Requirement.parse, expressions)) if expressions else ()
