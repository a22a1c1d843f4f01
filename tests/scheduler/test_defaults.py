"""What a workload that moves from kube-scheduler must not lose, under the chart's defaults."""

from collections import Counter

import pytest

from tests.support.chart import chart_defaults
from tests.support.rig import Rig
from tests.support.snapshots import config_of, report_of, scores_of, state_of
from tests.support.specs import metric, spreading

ZONE = "topology.kubernetes.io/zone"
WEB = {"labels": {"app": "web"}, "requests": {"cpu": "100m"}}


def one_big_idle_node(config=None, zones="", big=2):
    rig = Rig(config=config or chart_defaults())
    names = ["big", *(f"n{number}" for number in range(7))]
    for name, zone in zip(names, zones.ljust(8), strict=True):
        labels = {ZONE: zone} if zone.strip() else {}
        rig.node(
            name, labels, allocatable={"cpu": "64", "memory": "256Gi"} if name == "big" else {}
        )
    busy = {**dict.fromkeys(names, 20), "big": big}
    rig.measure(**dict.fromkeys(rig.scorer.config.args.queries(), busy))
    return rig


def nodes_of_three(rig, **fields):
    for number in range(3):
        rig.see(f"web{number}", **WEB, **fields)
    return Counter(rig.bound().values())


@pytest.mark.parametrize("zones", ["", "aaaaaaaa", "abbbbbbb", "abcabcab", "aab"])
@pytest.mark.parametrize("owner", ["ReplicaSet", "StatefulSet", "ReplicationController"])
def test_three_replicas_take_three_nodes(owner, zones):
    placed = nodes_of_three(one_big_idle_node(zones=zones), owner=owner)

    assert (len(placed), placed["big"]) == (3, 1)


def test_replicas_take_different_zones():
    placed = nodes_of_three(one_big_idle_node(zones="aaaaaabc"), owner="ReplicaSet")

    assert set(placed) == {"big", "n5", "n6"}


@pytest.mark.parametrize(
    ("selector", "nodes"), [({"app": "web"}, 3), ({"app": "db"}, 1), (None, 1)]
)
def test_a_services_pods_spread_and_a_jobs_do_not(selector, nodes):
    rig = one_big_idle_node()
    rig.store(
        "services", {"metadata": {"namespace": "ns", "name": "s"}, "spec": {"selector": selector}}
    )

    assert len(nodes_of_three(rig, owner="Job")) == nodes


def test_a_pods_own_constraints_replace_the_default():
    own = [spreading({"app": "web"}, "kubernetes.io/hostname", max_skew=9)]

    assert nodes_of_three(
        one_big_idle_node(), owner="ReplicaSet", topologySpreadConstraints=own
    ) == {"big": 3}


def test_a_config_that_disables_the_rule_does_not_spread():
    plugins = {
        "score": {"enabled": [{"name": "HappyEdge"}], "disabled": [{"name": "PodTopologySpread"}]}
    }
    rig = one_big_idle_node(config_of(plugins, metrics={"cpu": metric("cpu")}))

    assert nodes_of_three(rig, owner="ReplicaSet") == {"big": 3}


def test_a_limit_beats_spreading():
    rig = one_big_idle_node(config_of(metrics={"cpu": metric("cpu", worst=10)}))

    assert nodes_of_three(rig, owner="ReplicaSet") == {"big": 3}


@pytest.mark.parametrize(("requests", "busy"), [({"memory": "28Gi"}, 6), ({"cpu": "3200m"}, 70)])
def test_the_defaults_refuse_no_pod_that_fits(requests, busy):
    rig = Rig(config=chart_defaults())
    rig.node(
        "n", allocatable={"memory": "29Gi"}, status={"capacity": {"cpu": "8", "memory": "32Gi"}}
    )
    rig.measure(**{query: {"n": busy} for query in rig.scorer.config.args.queries()})

    rig.see("p", requests=requests)

    assert rig.bound() == {"p": "n"}


def test_a_share_is_of_the_nodes_capacity():
    rig = Rig(
        config=config_of(metrics={"m": metric("m", impact={"perNodeShare": {"memory": 100}})}),
        m={"n": 6},
    )
    rig.node("n", allocatable={"memory": "29Gi"}, status={"capacity": {"memory": "32Gi"}})

    [node] = report_of(rig.scorer, requests={"memory": 28 * 2**30})["nodes"]

    assert node["metrics"]["m"]["incoming"] == 87.5


@pytest.mark.parametrize(("ideal", "worst", "past"), [(0, 100, 900), (100, 0, -900)])
def test_without_its_limit_a_metric_ranks_past_worst_as_worst_and_refuses_nothing(
    ideal, worst, past
):
    config = config_of(metrics={"m": metric("m", ideal, worst, limit=False)})
    values = {"a": ideal, "b": 50, "c": worst, "d": past}

    assert scores_of(state_of(config, "abcde", m=values)) == {
        "a": 100,
        "b": 50,
        "c": 0,
        "d": 0,
        "e": 0,
    }
