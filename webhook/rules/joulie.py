"""Joulie's power profiles, as node affinity."""

import functools
from collections.abc import Sequence

from kube.annotations import POWER_PROFILE, WORKLOAD_CLASS
from kube.objects import Json
from kube.selectors import Requirement, equalities
from webhook.rules.model import Placement, Verdict
from webhook.rules.terms import Term
from webhook.rules.wishes import Wish, Wishes

DRAINING = "joulie.io/draining"
# There is one for each class that a pod, or a namespace, asks for.
_MOST_PLACEMENTS_KEPT = 256

# NotIn also matches the nodes that Joulie does not manage, and suits releases that lack a label.
_NOT_ECO = {"key": POWER_PROFILE, "operator": "NotIn", "values": ["eco"]}
_NOT_DRAINING = {"key": DRAINING, "operator": "NotIn", "values": ["true"]}
_REQUIREMENTS = {
    "performance": [_NOT_ECO],
    "eco": [{"key": POWER_PROFILE, "operator": "In", "values": ["eco"]}, _NOT_DRAINING],
}
_BETTER_SPELLINGS = {
    Requirement(POWER_PROFILE, "In", frozenset(["performance"])): Requirement.parse(_NOT_ECO),
    Requirement(DRAINING, "In", frozenset(["false"])): Requirement.parse(_NOT_DRAINING),
}


def power_placement(
    wishes: Wishes, spec: Json, terms: Sequence[Term], verdict: Verdict
) -> Placement | None:
    spelled_out = set(equalities(spec.get("nodeSelector")))
    for term in terms:
        spelled_out |= term.labels
    for narrow, better in _BETTER_SPELLINGS.items():
        if narrow in spelled_out:
            verdict.warnings.append(
                f"requiring {narrow} excludes nodes without that label. Require {better} instead."
            )
    wish = wishes.get(WORKLOAD_CLASS)
    if wish is None or wish.value not in _REQUIREMENTS:
        return None
    if not wish.is_own and any(each.key == POWER_PROFILE for each in spelled_out):
        return None
    return _placement_for(wish)


@functools.lru_cache(maxsize=_MOST_PLACEMENTS_KEPT)
def _placement_for(wish: Wish) -> Placement:
    terms = [{"matchExpressions": _REQUIREMENTS[wish.value]}]
    return Placement(str(wish), is_own=wish.is_own, required=terms)
