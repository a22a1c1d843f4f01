"""The real kube-scheduler, configured as the chart does it, calls the scorer."""

import pytest

from runtime.errors import InputError
from runtime.yaml_reader import parse_yaml
from scoring.server.questions import read_question
from tests.support.chart import render
from tests.support.lab import log_lines
from tests.support.specs import expression, metric, preferring, term

TEMPS = {"best": 40, "close": 40.1, "warm": 70, "hot": 90}


def start_kube_scheduler(lab, scorer, *, names_only=True):
    rendered = render(lab.plane.sandbox, scheduler={"engine": "kube-scheduler"})
    [config] = [
        each
        for each in rendered
        if each["metadata"]["name"] == "berth-scheduler" and "data" in each
    ]
    settings = parse_yaml(config["data"]["config.yaml"], "chart").value
    settings["extenders"][0] |= {
        "urlPrefix": f"{scorer.url}/extender",
        "nodeCacheCapable": names_only,
    }
    del settings["leaderElection"]
    lab.adopt(lab.plane.start_kube_scheduler(settings))


@pytest.mark.parametrize("names_only", [True, False])
def test_the_best_node_wins_and_limits_and_the_breaker_hold(lab, names_only):
    for name in TEMPS:
        lab.node(name, {"name": name})
    lab.metrics.set(("power", {}, 1), temp=TEMPS)
    scorer = lab.scorer(
        flags=["-v"],
        metrics={"temp": metric("temp", 30, 80)},
        clusterMetrics={"power": {"query": "power", "tolerance": 5}},
        inFlight={"window": "0s"},
    )
    start_kube_scheduler(lab, scorer, names_only=names_only)

    for number in range(6):
        lab.pod(f"p{number}")
    lab.pod("prefers", affinity=preferring(1, term(expression("name", "In", "warm"))))
    lab.pod("insists", nodeSelector={"name": "hot"})
    assert lab.settled() == {"best": 6, "warm": 1, None: 1}
    message = lab.waiting("insists", "1 node(s) are past the worst value of temp")["message"]
    assert "90" not in message

    lab.metrics.set(("power", {}, 6.25), temp=TEMPS)
    lab.rank(scorer, lambda ranking: ranking["blocked"])
    lab.pod("held")
    assert "6.25" not in lab.waiting("held", "power is above its tolerance of 5")["message"]
    assert log_lines(scorer, "pod held")[0]["cluster_metrics"] == {"power": 6.25}

    lab.metrics.set(("power", {}, 1), temp=TEMPS)
    lab.rank(scorer, lambda ranking: not ranking["blocked"])
    lab.api.patch(lab.path(name="held"), {"metadata": {"annotations": {"retry": "1"}}})
    assert lab.node_of("held") == "best"


def test_a_spent_site_refuses_only_its_own_nodes_and_only_the_pods_that_it_holds(lab):
    for site in ("east", "west"):
        lab.node(site, {"site": site})
    watts = [("watts", {"site": "east"}, 6), ("watts", {"site": "west"}, 1)]
    lab.metrics.set(*watts, temp={"east": 30, "west": 70})
    feed = {"query": "watts", "tolerance": 5, "topologyKey": "site", "exemptPriority": 10}
    budgets = {"feed": {**feed, "podSelector": {"waits": "yes"}, "maxWait": "1h", "impact": {}}}
    scorer = lab.scorer(metrics={"temp": metric("temp", impact={})}, clusterMetrics=budgets)
    start_kube_scheduler(lab, scorer)

    lab.pod("steered", labels={"waits": "yes"})
    lab.pod("pinned", labels={"waits": "yes"}, nodeSelector={"site": "east"})
    lab.pod("free")

    assert (lab.node_of("steered"), lab.node_of("free")) == ("west", "east")
    assert lab.waiting("pinned", "cluster metric feed at east is above its tolerance of 5")
    held = lab.get("pinned")
    critical = {**held, "spec": {**held["spec"], "priority": 10}}
    old = {**held, "metadata": {**held["metadata"], "creationTimestamp": "2020-01-01T00:00:00Z"}}
    for pod, allowed in ((held, []), (critical, ["east"]), (old, ["east"])):
        question = {"Pod": pod, "NodeNames": ["east"]}
        reply = lab.http.request("POST", f"{scorer.url}/extender/filter", json=question)
        assert reply.json()["NodeNames"] == allowed


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"pod": {}, "other": [%s0]}' % (b"0," * 4_000_000), "over 4,000,000 values"),
        (b'{"pod": {"a": "%s"}}' % (b"x" * 2**22), "over 4 MiB"),
        (b'{"pod": {}, "nodeNames": [%s"n"]}' % (b'"n",' * 20_000), "at most 20,000"),
        (b'{"pod": {}, "Nodes": {"items": [%s{}]}}' % (b"{}," * 20_000), "at most 20,000"),
        (b'{"pod": {}, "Nodes": {"items": [{"metadata": {"name": 7}}]}}', "not a NodeList"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=["values", "pod", "names", "nodes", "mistyped", "deep"],
)
def test_a_question_past_a_limit_is_refused(body, words):
    with pytest.raises(InputError, match=words):
        read_question(body, now=0)
