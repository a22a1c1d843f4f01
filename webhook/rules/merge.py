"""Merging placements into a pod's spec. It only narrows, and a second pass adds nothing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kube.objects import Json, dig
from kube.selectors import PREFERRED, REQUIRED, NodeTerm, Requirement
from kube.taints import Toleration
from webhook.rules.model import Placement
from webhook.rules.patch import Patch

MAX_TERMS = 128
# The API server takes no larger object.
_MOST_BYTES = 3 * 2**20

_NODE_AFFINITY = ("affinity", "nodeAffinity")
_TERMS = (*_NODE_AFFINITY, REQUIRED, "nodeSelectorTerms")
_TERM_PARTS = ("matchExpressions", "matchFields")


class TooManyTermsError(Exception):
    def __init__(self, placement: Placement, size: str, limit: object) -> None:
        super().__init__(
            f"{placement.source} would take the required node affinity to {size}, and "
            f"the limit is {limit}. Use fewer or smaller nodeSelectorTerms, or fewer profiles."
        )


class _Term(NamedTuple):
    """A term is parsed and weighed once, however often it is multiplied."""

    json: Json
    parts: tuple[frozenset[Requirement], ...]
    size: int

    @classmethod
    def parse(cls, term: Json) -> "_Term":
        return cls(term, tuple(map(frozenset, NodeTerm.parse(term))), len(repr(term)))

    def implies(self, other: "_Term") -> bool:
        return all(own >= asked for own, asked in zip(self.parts, other.parts, strict=True))

    def with_(self, other: "_Term") -> "_Term":
        combined = dict(self.json)
        for name, own in zip(_TERM_PARTS, self.parts, strict=True):
            asked = _missing((), other.json.get(name) or (), Requirement.parse)
            if added := [each for each in asked if Requirement.parse(each) not in own]:
                combined[name] = [*(self.json.get(name) or ()), *added]
        parts = tuple(own | asked for own, asked in zip(self.parts, other.parts, strict=True))
        return _Term(combined, parts, self.size + other.size)


@dataclass
class Merged:
    terms: list[Json] | None = None
    """All of the required terms, where they change. The pod's own keep their places."""
    preferred: list[Json] = field(default_factory=list)
    tolerations: list[Json] = field(default_factory=list)
    spread: list[Json] = field(default_factory=list)

    @property
    def steers(self) -> bool:
        """Whether it adds anything that only matters while a node is being chosen."""
        return bool(self.terms or self.preferred or self.spread)


def merge(spec: Json, placements: Sequence[Placement]) -> Merged:
    own_terms = _own_terms(spec)
    terms, narrowing = own_terms, [each for each in placements if each.required]
    if narrowing:
        parsed = None if own_terms is None else list(map(_Term.parse, own_terms))
        for placement in narrowing:
            parsed = _narrowed(parsed, placement)
        terms = [each.json for each in parsed or ()]
    return Merged(
        terms=None if terms == own_terms else terms,
        preferred=_missing(
            dig(spec, *_NODE_AFFINITY, PREFERRED),
            (each for placement in placements for each in placement.preferred),
            lambda each: (each.get("weight"), NodeTerm.parse(each.get("preference"))),
        ),
        tolerations=_missing(
            spec.get("tolerations"),
            (each for placement in placements for each in placement.tolerations),
            lambda each: (Toleration.parse(each), each.get("tolerationSeconds")),
        ),
        spread=_missing(
            spec.get("topologySpreadConstraints"),
            (each for placement in placements for each in placement.spread),
            spread_identity,
        ),
    )


def spread_identity(constraint: Json) -> Hashable:
    """Kubernetes allows a pod one constraint for each of these pairs."""
    return constraint.get("topologyKey"), constraint.get("whenUnsatisfiable")


def write_merged(patch: Patch, spec: Json, merged: Merged) -> None:
    if merged.terms is not None:
        own_terms = _own_terms(spec) or []
        for index, (own, term) in enumerate(zip(own_terms, merged.terms, strict=False)):
            for part in _TERM_PARTS:
                added = (term.get(part) or [])[len(own.get(part) or ()) :]
                patch.extend(("spec", *_TERMS, index, part), added)
        patch.extend(("spec", *_TERMS), merged.terms[len(own_terms) :])
    patch.extend(("spec", *_NODE_AFFINITY, PREFERRED), merged.preferred)
    patch.extend(("spec", "tolerations"), merged.tolerations)
    patch.extend(("spec", "topologySpreadConstraints"), merged.spread)


def _own_terms(spec: Json) -> list[Json] | None:
    if dig(spec, *_NODE_AFFINITY, REQUIRED) is None:
        return None
    return dig(spec, *_TERMS) or []


def _narrowed(terms: list[_Term] | None, placement: Placement) -> list[_Term]:
    """(a or b) and (x or y) is ax or bx or ay or by."""
    first, *others = alternatives = list(map(_Term.parse, placement.required))
    if terms is None:
        return alternatives
    unmet = [
        index
        for index, term in enumerate(terms)
        # An empty term matches no node, and adding to it would make it match some.
        if any(term.parts) and not any(map(term.implies, alternatives))
    ]
    count = len(terms) + len(unmet) * len(others)
    if count > max(MAX_TERMS, len(terms)):
        raise TooManyTermsError(placement, f"{count} terms", MAX_TERMS)
    added = sum(terms[index].size * len(others) for index in unmet)
    added += len(unmet) * sum(each.size for each in alternatives)
    if added and (size := added + sum(each.size for each in terms)) > _MOST_BYTES:
        raise TooManyTermsError(placement, f"{size / 2**20:.1f} MiB", f"{_MOST_BYTES >> 20} MiB")
    narrowed = list(terms)
    for index in unmet:
        narrowed[index] = terms[index].with_(first)
    return narrowed + [terms[index].with_(other) for other in others for index in unmet]


def _missing(
    present: Iterable[Json] | None, wanted: Iterable[Json], identity: Callable[[Json], Hashable]
) -> list[Json]:
    missing: dict[Hashable, Json] = {}
    for entry in wanted:
        missing.setdefault(identity(entry), entry)
    if missing:
        for entry in present or ():
            missing.pop(identity(entry), None)
    return list(missing.values())
