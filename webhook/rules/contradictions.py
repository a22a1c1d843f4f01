"""Whether any node, real or imagined, could meet a pod's node constraints."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kube.selectors import Requirement, Requirements, equalities
from webhook.rules.terms import Term


def contradiction(
    node_selector: Mapping[str, str] | None, terms: Sequence[Term] | None
) -> list[Requirement] | None:
    """None if some term can hold. Otherwise requirements that cannot hold together."""
    if terms is None:
        return None
    selected = {requirement.key: requirement for requirement in equalities(node_selector)}
    first: list[Requirement] = []
    for term in terms:
        if not term.parsed.is_empty:
            clash = _clash(term.parsed.labels, selected) or _clash(term.parsed.fields, {})
            if not clash:
                return None
            first = first or clash
    return first


def _clash(requirements: Requirements, also: Mapping[str, Requirement]) -> list[Requirement]:
    by_key = defaultdict(list)
    for requirement in requirements:
        by_key[requirement.key].append(requirement)
    for key, on_key in by_key.items():
        if len(on_key) == 1 and on_key[0].operator in ("In", "NotIn") and key not in also:
            continue
        together = list(dict.fromkeys([also[key], *on_key] if key in also else on_key))
        if not _can_hold(together):
            return together
    return []


def _can_hold(requirements: Sequence[Requirement]) -> bool:
    """Whether one value of a label, or its absence, meets all of its requirements."""
    by_operator = defaultdict(list)
    for requirement in requirements:
        by_operator[requirement.operator].append(requirement)
    if by_operator["DoesNotExist"]:
        return all(each.accepts(None) for each in requirements)
    above = by_operator["Gt"]
    below = by_operator["Lt"]
    if any(each.bound is None for each in above + below):
        return False
    by_bound = sorted(above + below, key=lambda each: each.bound or 0)
    floor = [each for each in by_bound if each.operator == "Gt"][-1:]
    ceiling = [each for each in by_bound if each.operator == "Lt"][:1]
    if by_operator["In"]:
        values = frozenset.intersection(*(each.values for each in by_operator["In"]))
        values = values.difference(*(each.values for each in by_operator["NotIn"]))
        return any(all(each.accepts(value) for each in floor + ceiling) for value in values)
    # NotIn cannot exhaust a range, since 7 can also be spelled 07.
    return not (floor and ceiling) or ceiling[0].accepts(str((floor[0].bound or 0) + 1))
