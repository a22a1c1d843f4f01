"""Merging placements into a pod's spec. It only narrows, and a second pass adds nothing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from kube.objects import Json, dig
from kube.selectors import PREFERRED, REQUIRED, NodeTerm, Requirement
from kube.taints import Toleration
from webhook.rules.model import Placement
from webhook.rules.patch import Patch

MAX_TERMS = 128

_NODE_AFFINITY = ("affinity", "nodeAffinity")
_TERMS = (*_NODE_AFFINITY, REQUIRED, "nodeSelectorTerms")
_TERM_PARTS = ("matchExpressions", "matchFields")


class TooManyTermsError(Exception):
    def __init__(self, placement: Placement, count: int) -> None:
        super().__init__(
            f"{placement.source} would multiply the required node affinity to {count} terms, and "
            f"the limit is {MAX_TERMS}. Use fewer nodeSelectorTerms, or fewer profiles."
        )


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
    terms = own_terms
    for placement in placements:
        if placement.required:
            terms = _narrowed(terms, placement)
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


def _narrowed(terms: list[Json] | None, placement: Placement) -> list[Json]:
    """(a or b) and (x or y) is ax or bx or ay or by."""
    if terms is None:
        return list(placement.required)
    alternatives = [NodeTerm.parse(term) for term in placement.required]
    unmet = [
        index
        for index, term in enumerate(map(NodeTerm.parse, terms))
        # An empty term matches no node, and adding to it would make it match some.
        if not term.is_empty and not any(map(term.implies, alternatives))
    ]
    first, *others = placement.required
    count = len(terms) + len(unmet) * len(others)
    if count > max(MAX_TERMS, len(terms)):
        raise TooManyTermsError(placement, count)
    narrowed = list(terms)
    for index in unmet:
        narrowed[index] = _both(terms[index], first)
    return narrowed + [_both(terms[index], other) for other in others for index in unmet]


def _both(term: Json, other: Json) -> Json:
    combined = dict(term)
    for part in _TERM_PARTS:
        if added := _missing(term.get(part), other.get(part) or (), Requirement.parse):
            combined[part] = [*(term.get(part) or ()), *added]
    return combined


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
