"""Laws of merging, over generated pods and every node of a small label space."""

import copy
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kube.annotations import POWER_PROFILE, PROFILE, PROJECT, STAGE_TYPE, WORKLOAD_CLASS
from kube.objects import dig
from kube.selectors import PREFERRED, REQUIRED
from tests.support.reviews import judge
from tests.support.specs import expression, term
from webhook.rules.contradictions import contradiction
from webhook.rules.joulie import DRAINING
from webhook.rules.model import Placement, Settings
from webhook.rules.terms import Term

VALUES = {POWER_PROFILE: ["eco", "performance"], DRAINING: ["true", "false"], "size": ["1", "3"]}
# Each label also takes values that no requirement lists, and may be absent.
SPACE = {
    key: [*values, None, *(["0", "2", "4", "01", "03"] if key == "size" else ["x"])]
    for key, values in VALUES.items()
}
NODES = [
    (name, {key: value for key, value in zip(SPACE, values, strict=True) if value})
    for name in ("n1", "n2")
    for values in itertools.product(*SPACE.values())
]


def holds(requirement, labels):
    """Written apart from Berth's own matching."""
    value, values = labels.get(requirement["key"]), requirement.get("values", [])
    return {
        "In": lambda: value in values,
        "NotIn": lambda: value not in values,
        "Exists": lambda: value is not None,
        "DoesNotExist": lambda: value is None,
        "Gt": lambda: value is not None and int(value) > int(values[0]),
        "Lt": lambda: value is not None and int(value) < int(values[0]),
    }[requirement["operator"]]()


def matching_terms(terms):
    def matches(each, name, labels):
        results = [holds(r, labels) for r in each.get("matchExpressions") or ()]
        results += [holds(r, {"metadata.name": name}) for r in each.get("matchFields") or ()]
        return results and all(results)

    return {at for at, node in enumerate(NODES) if any(matches(each, *node) for each in terms)}


def matching(pod):
    selector = (pod["spec"].get("nodeSelector") or {}).items()
    nodes = {at for at, (_, labels) in enumerate(NODES) if selector <= labels.items()}
    required = dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED)
    return nodes if required is None else nodes & matching_terms(required["nodeSelectorTerms"])


def some(fields):
    """A mapping in which each field may be missing or null, beside one that Berth does not know."""
    optional = {key: st.none() | value | value for key, value in fields.items()}
    return st.fixed_dictionaries({}, optional={**optional, "futureField": st.just({"a": [1]})})


requirements = st.sampled_from(
    [
        *(expression(key, op) for key in VALUES for op in ("Exists", "DoesNotExist")),
        *(
            expression(key, op, *chosen)
            for key, values in VALUES.items()
            for op in ("In", "NotIn")
            for chosen in (values[:1], values[1:], values)
        ),
        *(expression("size", op, bound) for op in ("Gt", "Lt") for bound in "123"),
    ]
)
fields = st.sampled_from([expression("metadata.name", op, "n1") for op in ("In", "NotIn")])
full_terms = st.fixed_dictionaries(
    {"matchExpressions": st.lists(requirements, min_size=1, max_size=3)},
    optional={"matchFields": st.lists(fields, max_size=1)},
)
terms = full_terms | some(
    {"matchExpressions": st.just([]), "matchFields": st.lists(fields, max_size=1)}
)
preferences = st.lists(
    st.fixed_dictionaries({"weight": st.just(5), "preference": full_terms}), max_size=2
)
tolerations = st.lists(
    st.sampled_from([{"key": STAGE_TYPE, "value": "any"}, {"key": "gpu", "operator": "Exists"}]),
    max_size=2,
)
required = st.fixed_dictionaries({"nodeSelectorTerms": st.lists(terms, max_size=3)})
other_fields = {
    "nodeSelector": st.sampled_from([{}, {POWER_PROFILE: "eco"}, {"size": "3"}]),
    "tolerations": tolerations,
}
specs = some(
    {
        **other_fields,
        "affinity": some(
            {"podAffinity": st.just({}), "nodeAffinity": some({PREFERRED: preferences})}
        ),
    }
) | st.builds(
    lambda spec, selector: {**spec, "affinity": {"nodeAffinity": {REQUIRED: selector}}},
    some(other_fields),
    required,
)
profiles = st.builds(
    Placement,
    st.just("profile"),
    required=st.lists(full_terms, max_size=2),
    preferred=preferences,
    tolerations=tolerations,
)
CLASS_TERMS = {
    "standard": [],
    "performance": [term(expression(POWER_PROFILE, "NotIn", "eco"))],
    "eco": [term(expression(POWER_PROFILE, "In", "eco"), expression(DRAINING, "NotIn", "true"))],
}


def extends(after, before):
    """Whether everything in `before` is still in `after`, in its place."""
    if isinstance(before, dict):
        return all(key in after and extends(after[key], value) for key, value in before.items())
    if isinstance(before, list):
        return len(after) >= len(before) and all(map(extends, after, before))
    return before is None or after == before


def without_berths_fields(pod):
    spec = copy.deepcopy(pod["spec"])
    affinity = spec.pop("affinity", None) or {}
    node_affinity = affinity.pop("nodeAffinity", None) or {}
    for mapping, key in (
        (spec, "tolerations"),
        (node_affinity, REQUIRED),
        (node_affinity, PREFERRED),
    ):
        mapping.pop(key, None)
    return pod["metadata"], spec, affinity, node_affinity


@pytest.mark.slow
@settings(max_examples=500)
@given(specs, st.sampled_from(list(CLASS_TERMS)), profiles, profiles)
def test_merging_narrows_exactly_keeps_everything_and_is_idempotent(spec, power, own, inherited):
    annotations = {WORKLOAD_CLASS: power, PROFILE: "own", PROJECT: "shop", STAGE_TYPE: "prod"}
    before = {"metadata": {"annotations": annotations}, "spec": spec}
    untouched = copy.deepcopy(before)
    config = Settings(profiles={"own": own, "inherited": inherited})
    expected = matching(before)
    for wanted in filter(None, (CLASS_TERMS[power], own.required, inherited.required)):
        expected &= matching_terms(wanted)

    verdict, after = judge(before, {PROFILE: "inherited"}, settings=config)

    assert before == untouched
    assert bool(verdict.denials) == (bool(matching(before)) and not expected)
    if not verdict.denials:
        assert matching(after) == expected
        assert extends(after, before)
        assert without_berths_fields(after) == without_berths_fields(before)
        again, _ = judge(after, {PROFILE: "inherited"}, settings=config)
        assert (again.patch, again.denials) == ([], [])


@settings(max_examples=300)
@given(st.lists(requirements, min_size=1, max_size=5))
def test_a_contradiction_is_found_exactly_when_no_node_matches(expressions):
    found = contradiction(None, [Term.parse(term(*expressions))])

    assert (found is None) == bool(matching_terms([term(*expressions)]))
