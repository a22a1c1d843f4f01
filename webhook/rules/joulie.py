"""Joulie's power profiles, as node affinity."""

from kube.annotations import POWER_PROFILE, WORKLOAD_CLASS
from kube.objects import Json
from kube.selectors import Requirement, equalities, required_node_terms
from webhook.rules.model import Placement, Verdict
from webhook.rules.wishes import Wishes

DRAINING = "joulie.io/draining"

# NotIn also matches the nodes that Joulie does not manage.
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


def power_placement(wishes: Wishes, spec: Json, verdict: Verdict) -> Placement | None:
    spelled_out = set(equalities(spec.get("nodeSelector")))
    for term in required_node_terms(spec) or ():
        spelled_out.update(term.labels)
    verdict.warnings += [
        f"requiring {narrow} excludes nodes without that label. Require {better} instead."
        for narrow, better in _BETTER_SPELLINGS.items()
        if narrow in spelled_out
    ]
    wish = wishes.get(WORKLOAD_CLASS)
    if wish is None or wish.value not in _REQUIREMENTS:
        return None
    if not wish.is_own and any(each.key == POWER_PROFILE for each in spelled_out):
        return None
    terms = [{"matchExpressions": _REQUIREMENTS[wish.value]}]
    return Placement(str(wish), is_own=wish.is_own, required=terms)
