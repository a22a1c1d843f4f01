"""Budgets at several sites. The real engine, on a clock that the test controls."""

import math

import pytest

from runtime.errors import InputError
from scoring.model.series import Series
from tests.support.rig import Rig
from tests.support.snapshots import config_of, result_of
from tests.support.specs import WARMED_UP, metric

BY_SITE = {"topologyKey": "zone", "topologyLabel": "site"}
FEED = {"query": "load", "tolerance": 100, "impact": {"perRequest": {"cpu": 10}}}


def by_site(**values):
    return [Series({"site": site}, value) for site, value in values.items()]


def two_sites(keys=BY_SITE, config=None, **values):
    rig = Rig(config=config_of(clusterMetrics={"feed": FEED | keys}, **config or {}), **values)
    for site in ("east", "west"):
        rig.node(site, {"zone": site}, allocatable={"cpu": "99"})
    return rig


def at(site, cpu=1, **more):
    return {"nodeSelector": {"zone": site}, "requests": {"cpu": str(cpu)}, **more}


def test_a_spent_site_takes_only_its_own_nodes_and_a_node_without_the_label_is_outside():
    rig = two_sites(load=by_site(east=101, west=80))
    for number in range(3):
        rig.see(f"p{number}", requests={"cpu": "1"})
    rig.see("pinned", **at("east"))
    assert rig.bound() == {"p0": "west", "p1": "west"}
    assert "feed at east, west above its tolerance of 100" in rig.said("p2").message
    assert rig.said("pinned") == (
        "SchedulingPaused",
        "Scheduling is paused: cluster metric feed at east is above its tolerance of 100.",
    )

    rig.node("unlabelled")
    rig.run(1)

    assert rig.bound()["p2"] == "unlabelled"


def test_a_pod_is_paused_where_a_budget_takes_its_last_cool_node():
    config = {"metrics": {"temp": metric("temp")}}
    rig = two_sites(config=config, load=by_site(east=101, west=0), temp={"east": 0, "west": 101})

    rig.see("p")

    assert "feed at east is above" in rig.said("p").message


def test_the_series_label_defaults_to_the_key_as_prometheus_spells_it():
    config = config_of(clusterMetrics={"feed": {**FEED, "topologyKey": "example.com/rack-id"}})
    rig = Rig(config=config, load=[Series({"example_com_rack_id": "1"}, 0)])
    rig.node("a", {"example.com/rack-id": "1"})

    rig.see("p")

    assert rig.bound() == {"p": "a"}


def test_a_node_selector_leaves_other_nodes_and_their_pods_out():
    rig = two_sites({"nodeSelector": {"zone": "east"}}, load=90)

    for name, site in (("big", "west"), ("first", "east"), ("second", "east")):
        rig.see(name, **at(site, 50 if name == "big" else 1))

    assert rig.bound() == {"big": "west", "first": "east"}


@pytest.mark.parametrize(
    ("fixed", "queried", "east", "west"),
    [
        pytest.param(None, by_site(east=30, west=0), 3, 0, id="for each site"),
        pytest.param(20, by_site(east=30, west=10), 2, 1, id="the lower of both"),
        pytest.param(None, 20, 2, 2, id="one series serves all"),
        pytest.param(None, [*by_site(east=30), Series({}, 10)], 3, 1, id="one serves the rest"),
        pytest.param(20, by_site(east=30), 2, 0, id="one site's series serves no other"),
        pytest.param(20, by_site(east=30, west=math.inf), 2, 0, id="infinite"),
        pytest.param(None, [*by_site(east=30), *by_site(east=10)], 1, 0, id="the lowest series"),
        pytest.param(20, result_of(99).failing("down"), 0, 0, id="failing"),
    ],
)
def test_a_tolerance_from_a_query(fixed, queried, east, west):
    keys = {**BY_SITE, "tolerance": fixed, "toleranceQuery": "supply"}
    rig = two_sites(keys, load=by_site(east=0, west=0), supply=queried)

    for number in range(10):
        rig.see(f"p{number}", requests={"cpu": "1"})

    assert sorted(rig.bound().values()) == ["east"] * east + ["west"] * west


@pytest.mark.parametrize("west", [[], [math.nan], [5, math.nan]])
@pytest.mark.parametrize(("on_outage", "bound"), [("hold", ["e"]), ("schedule", ["e", "w"])])
def test_a_site_with_no_whole_value_follows_on_outage_alone(west, on_outage, bound):
    watts = [*by_site(east=85), *(Series({"site": "west"}, value) for value in west)]
    rig = two_sites({**BY_SITE, "onOutage": on_outage}, load=watts)

    for name, site in (("e", "east"), ("over", "east"), ("w", "west")):
        rig.see(name, **at(site))

    assert list(rig.bound()) == bound


def test_a_usable_series_refuses_beside_a_broken_one_even_where_the_budget_fails_open():
    rig = two_sites({"onOutage": "schedule"}, load=by_site(a=101, b=math.nan))

    rig.see("p")

    assert rig.bound() == {}


def test_a_groups_impact_replaces_the_rest():
    impact = {"perPod": 24, "groups": {"pi": {"perRequest": {"cpu": 3.6}}}}
    rig = two_sites({"impact": impact}, load=90)
    rig.node("pi", {"happyedge.io/group": "pi"})

    for number in range(3):
        rig.see(f"p{number}", requests={"cpu": "1"})

    assert rig.bound() == {"p0": "pi", "p1": "pi"}


@pytest.mark.parametrize(
    ("keys", "free", "held"),
    [
        ({"exemptPriority": 7}, {"priority": 7}, {"priority": 6}),
        (
            {"podSelector": {"waits": "yes"}},
            {"labels": {"waits": "no"}},
            {"labels": {"waits": "yes"}},
        ),
    ],
)
def test_pods_that_a_budget_does_not_hold_still_count(keys, free, held):
    rig = two_sites(keys, load=85)
    for number in range(3):
        rig.see(f"free{number}", **at("east", **free))
    rig.see("held", **at("east", **held))
    rig.see("behind", **at("east", **free))

    assert set(rig.pods) - set(rig.bound()) == {"held"}


def test_a_pod_that_a_budget_does_not_hold_passes_its_outage():
    rig = two_sites({"exemptPriority": 7}, load=[])

    rig.see("held")
    rig.see("critical", priority=7)

    assert list(rig.bound()) == ["critical"]


def test_max_wait_lets_each_pod_go_at_its_own_age():
    rig = two_sites({"maxWait": "100s"}, load=101)
    rig.see("older")
    rig.run(20)
    rig.see("newer")

    rig.run(79)
    assert rig.bound() == {}
    rig.run(2)
    assert list(rig.bound()) == ["older"]
    rig.run(20)
    assert list(rig.bound()) == ["older", "newer"]


def test_room_is_kept_for_a_waiting_pod_only_at_the_sites_that_it_could_use():
    rig = two_sites(load=by_site(east=70, west=70))
    rig.see("running", **at("east", 2))
    rig.see("urgent", **at("east", 2, priority=9))

    rig.see("beside", **at("east"))
    rig.see("anywhere", requests={"cpu": "1"})
    assert rig.bound() == {"running": "east", "anywhere": "west"}
    assert "feed at east above its tolerance of 100, counting a pod" in rig.said("beside").message

    rig.end("running")
    rig.run(1)
    assert rig.bound() == {"urgent": "east", "beside": "east", "anywhere": "west"}


def test_room_is_kept_at_a_site_that_exports():
    rig = two_sites({"toleranceQuery": "supply"}, load=-60, supply=0)
    rig.see("running", **at("east", 5))
    rig.start("running")
    rig.measure(load=-10, supply=0)
    rig.run(61)

    rig.see("urgent", **at("east", 3, priority=9))
    rig.see("small", **at("east"))

    assert list(rig.bound()) == ["running"]


def test_a_pod_waits_for_each_budget_that_refuses_it():
    budgets = {site: {**FEED, "nodeSelector": {"zone": site}} for site in ("east", "west")}
    rig = Rig(config=config_of(clusterMetrics=budgets), load=101)
    for site in budgets:
        rig.node(site, {"zone": site})

    rig.see("p")

    assert rig.engine.pods.pending["ns/p"].wait.on_snapshot.sites == (("east", ""), ("west", ""))


def test_preemption_passes_over_a_spent_site():
    rig = two_sites(load=by_site(east=0, west=0), preempts=True)
    for priority, site in enumerate(("east", "west")):
        rig.add(site, priority=priority, nodeName=site, requests={"cpu": "99"})
        rig.start(site)
    rig.measure(load=by_site(east=95, west=50))
    rig.run(WARMED_UP)

    rig.see("urgent", priority=9, requests={"cpu": "1"})

    assert rig.victims == ["west"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tolerance": None}, "tolerance is missing; add it, or toleranceQuery"),
        ({"topologyLabel": "site"}, "topologyLabel has no topologyKey"),
        ({"topologyKey": "not a key"}, 'topologyKey.*"not a key"'),
        ({"podSelector": {"can-wait": True}}, "podSelector.*can-wait.*quotes"),
        ({"podSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "has no values"),
        ({"shares": {"Team A": 1}}, '"Team A" is not a namespace'),
        ({"shares": {"a": 0}}, "shares.a"),
        ({"maxWait": "8 hours"}, 'maxWait.*"8 hours"'),
        ({"impact": {"groups": {"pi": {"perNodeShare": {}}}}}, "groups.pi.perNodeShare"),
    ],
)
def test_mistakes_are_named(keys, words):
    with pytest.raises(InputError, match=f"clusterMetrics.feed.*{words}"):
        config_of(clusterMetrics={"feed": FEED | keys})
