"""Any value, anywhere in a review, gets a well-formed answer."""

import base64
import copy
import json

import jsonpatch
import pytest

from berth.sandbox.objects import pod
from kube.annotations import PROFILE, PROJECT, WORKLOAD_CLASS
from runtime.errors import InputError
from tests.support.reviews import SETTINGS, review
from tests.support.specs import deployment, expression, preferring, requiring, spreading, term
from webhook.review import Reviewer, read_request
from webhook.rules.model import Namespace

POD = pod(
    "p",
    {WORKLOAD_CLASS: "eco", PROFILE: "gpu,zone-spread", "happyedge.io/weight-a": "x"},
    nodeSelector={"disk": "ssd"},
    tolerations=[{"key": "a", "operator": "Equal", "value": "b", "tolerationSeconds": 1}],
    topologySpreadConstraints=[spreading({}, "zone")],
    affinity={
        "nodeAffinity": {
            **requiring(term(expression("size", "Gt", "1")))["nodeAffinity"],
            **preferring(1, term(expression("a", "In", "b")))["nodeAffinity"],
        }
    },
)
POD["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet"}]
REVIEWS = [review(POD), review(deployment(POD), operation="UPDATE", oldObject=deployment(POD))]
DEEP = json.loads("[" * 600 + "]" * 600)
ODD_VALUES = [
    None,
    True,
    0,
    1.5,
    2**64,
    "",
    "a\nb\x00",
    "9" * 5000,
    [],
    [None],
    [[]],
    {},
    {"": {}},
    DEEP,
]


def paths_in(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths_in(value[key], (*path, key))


def with_value(document, path, value):
    if not path:
        return value
    changed = copy.copy(document)
    changed[path[0]] = with_value(document[path[0]], path[1:], value)
    return changed


def check_answer(body, mode, mutating):
    namespace = Namespace("team", mode, {PROJECT: "shop", "happyedge.io/weight-b": "1"})
    try:
        request = read_request(body)
    except InputError:
        return
    answer = Reviewer(SETTINGS, namespaces=lambda _: namespace).review(request, mutating=mutating)

    response = json.loads(answer.to_bytes())["response"]
    assert response["uid"] == request["uid"]
    assert response["allowed"] or response["status"]["message"]
    assert all(warning.isprintable() for warning in response.get("warnings", ()))
    assert ("patch" in response) == ("patchType" in response)
    if "patch" in response:
        patch = json.loads(base64.b64decode(response["patch"]))
        jsonpatch.apply_patch(request["object"], patch, in_place=True)


@pytest.mark.slow
@pytest.mark.parametrize("document", REVIEWS)
@pytest.mark.parametrize("mode", ["enabled", "audit"])
@pytest.mark.parametrize("mutating", [True, False])
def test_every_field_with_every_odd_value(document, mode, mutating):
    for path in paths_in(document):
        for value in ODD_VALUES:
            check_answer(json.dumps(with_value(document, path, value)).encode(), mode, mutating)
