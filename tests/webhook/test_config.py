import json

import pytest

from runtime.errors import InputError
from tests.support.specs import expression, requiring, spreading, term
from webhook.config import parse_settings
from webhook.rules.model import Settings


@pytest.mark.parametrize("text", ["", "# nothing\n", "---\n", "profiles:\n"])
def test_an_empty_config_gives_the_defaults(text):
    assert parse_settings(text, "c.yaml") == Settings()


def test_all_mistakes_are_reported_at_once():
    text = "schedulerName: 5\nrequiregrant: true\nprofiles: {a: {}, a: {}, b: {toleration: []}}"

    with pytest.raises(InputError) as caught:
        parse_settings(text, "c.yaml")

    assert set(str(caught.value).split("\n  ")) == {
        "c.yaml has 4 mistakes:",
        "profiles.a: this key is given twice; keep one",
        "schedulerName: 5 is not text; put it in quotes",
        "profiles.b.toleration: unknown key; did you mean tolerations?",
        "requiregrant: unknown key; did you mean requireGrant?",
    }


@pytest.mark.parametrize(
    ("profile", "words"),
    [
        (requiring(), "nodeSelectorTerms"),
        (requiring({}), "an empty term matches no node"),
        (requiring(term(expression("a", "in", "b"))), 'operator: "in" is not allowed'),
        (requiring(term(expression("a", "In"))), "In has no values"),
        (requiring(term(expression("a", "Exists", "b"))), "takes no values"),
        (requiring(term(expression("a", "Gt", "many"))), "one whole number"),
        (requiring(term(expression("a b", "Exists"))), "is not a label key"),
        (
            {"tolerations": [{"key": "gpu", "value": True}]},
            "value: true is not text; put it in quotes",
        ),
        ({"tolerations": [{"value": "a"}]}, "there is no key"),
        ({"tolerations": [{"key": "a", "tolerationSeconds": 5}]}, "add effect: NoExecute"),
        ({"topologySpreadConstraints": [spreading({}, "zone")] * 2}, "share a topologyKey"),
        ({"topologySpreadConstraints": [spreading({}, "zone", max_skew=0)]}, "maxSkew: 0"),
    ],
)
def test_a_profile_that_the_api_server_would_refuse_stops_start_up(profile, words):
    with pytest.raises(InputError, match=words):
        parse_settings(json.dumps({"profiles": {"p": profile}}), "c.json")
