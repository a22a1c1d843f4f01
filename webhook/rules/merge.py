"""Merging placements into a pod's spec. It only narrows, and a second pass adds nothing."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import orjson

from kube.objects import Json, dig
from kube.selectors import PREFERRED, REQUIRED, NodeTerm
from kube.taints import Toleration
from webhook.rules.model import Placement
from webhook.rules.patch import Patch
from webhook.rules.terms import TERM_PARTS, Term

MAX_TERMS = 128
# The API server takes no larger object.
_MOST_BYTES = 3 * 2**20

_NODE_AFFINITY = ("affinity", "nodeAffinity")
_TERMS = (*_NODE_AFFINITY, REQUIRED, "nodeSelectorTerms")


class TooManyTermsError(Exception):
    def __init__(self, placement: Placement, size: str, limit: object) -> None:
        super().__init__(
            f"{placement.source} would take the required node affinity to {size}, and "
            f"the limit is {limit}. Use fewer or smaller nodeSelectorTerms, or fewer profiles."
        )


@dataclass
class Merged:
    terms: list[Term] | None = None
    """All of the required terms, where they change. The pod's own keep their places."""
    preferred: list[Json] = field(default_factory=list)
    tolerations: list[Json] = field(default_factory=list)
    spread: list[Json] = field(default_factory=list)

    @property
    def steers(self) -> bool:
        """Whether it adds anything that only matters while a node is being chosen."""
        return bool(self.terms or self.preferred or self.spread)


def merge(spec: Json, own: list[Term] | None, placements: Sequence[Placement]) -> Merged:
    """`own` are the spec's required terms."""
    terms = own
    preferred: list[Json] = []
    tolerations: list[Json] = []
    spread: list[Json] = []
    for placement in placements:
        if placement.required:
            terms = _narrowed(terms, placement)
        preferred += placement.preferred
        tolerations += placement.tolerations
        spread += placement.spread
    return Merged(
        terms=None if terms == own else terms,
        preferred=_missing(dig(spec, *_NODE_AFFINITY, PREFERRED), preferred, _preference_identity),
        tolerations=_missing(spec.get("tolerations"), tolerations, _toleration_identity),
        spread=_missing(spec.get("topologySpreadConstraints"), spread, spread_identity),
    )


def _preference_identity(preference: Json) -> Hashable:
    return preference.get("weight"), NodeTerm.parse(preference.get("preference"))


def _toleration_identity(toleration: Json) -> Hashable:
    return Toleration.parse(toleration), toleration.get("tolerationSeconds")


def spread_identity(constraint: Json) -> Hashable:
    """Kubernetes allows a pod one constraint for each of these pairs."""
    return constraint.get("topologyKey"), constraint.get("whenUnsatisfiable")


def write_merged(patch: Patch, own: Sequence[Term], merged: Merged) -> None:
    if merged.terms is not None:
        for index, (before, after) in enumerate(zip(own, merged.terms, strict=False)):
            for part in TERM_PARTS:
                added = (after.json.get(part) or [])[len(before.json.get(part) or ()) :]
                patch.extend(("spec", *_TERMS, index, part), added)
        patch.extend(("spec", *_TERMS), [each.json for each in merged.terms[len(own) :]])
    patch.extend(("spec", *_NODE_AFFINITY, PREFERRED), merged.preferred)
    patch.extend(("spec", "tolerations"), merged.tolerations)
    patch.extend(("spec", "topologySpreadConstraints"), merged.spread)


def _narrowed(terms: list[Term] | None, placement: Placement) -> list[Term]:
    """(a or b) and (x or y) is ax or bx or ay or by."""
    if terms is None:
        return placement.terms
    unmet = [
        index
        for index, term in enumerate(terms)
        # An empty term matches no node, and adding to it would make it match some.
        if not (term.parsed.is_empty or any(map(term.implies, placement.terms)))
    ]
    if not unmet:
        return terms
    _check_size(terms, [terms[index] for index in unmet], placement)
    first, *others = placement.terms
    narrowed = list(terms)
    for index in unmet:
        narrowed[index] = terms[index].with_(first)
    return narrowed + [terms[index].with_(other) for other in others for index in unmet]


def _check_size(terms: list[Term], unmet: list[Term], placement: Placement) -> None:
    """Before they are multiplied."""
    copies = len(placement.terms) - 1
    count = len(terms) + copies * len(unmet)
    if count > max(MAX_TERMS, len(terms)):
        raise TooManyTermsError(placement, f"{count} terms", MAX_TERMS)
    size = _bytes_of(terms) + copies * _bytes_of(unmet) + len(unmet) * _bytes_of(placement.terms)
    if size > _MOST_BYTES:
        raise TooManyTermsError(placement, f"{size / 2**20:.1f} MiB", f"{_MOST_BYTES >> 20} MiB")


def _bytes_of(terms: list[Term]) -> int:
    return len(orjson.dumps([each.json for each in terms], default=str))


def _missing(
    present: Iterable[Json] | None, wanted: list[Json], identity: Callable[[Json], Hashable]
) -> list[Json]:
    if not wanted:
        return []
    missing: dict[Hashable, Json] = {}
    for entry in wanted:
        missing.setdefault(identity(entry), entry)
    for entry in present or ():
        missing.pop(identity(entry), None)
    return list(missing.values())
