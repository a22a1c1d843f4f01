"""What a pod that budgets hold is told, and how seldom."""

from tests.support.rig import GATED, Rig
from tests.support.snapshots import config_of
from tests.support.specs import PROMPT_LOADS


def budget(query, tolerance, watts_a_core=10, **keys):
    impact = {"perRequest": {"cpu": watts_a_core}}
    return {"query": query, "tolerance": tolerance, "impact": impact, **keys}


def rig_with(budgets, **values):
    return Rig("n", config=config_of(clusterMetrics=budgets, inFlight=PROMPT_LOADS), **values)


def figures(rig, name):
    return rig.said_in_full(name).message.partition(" UTC, ")[2]


def test_a_pod_is_told_what_it_needs_what_is_free_and_its_place():
    rig = rig_with({"room": budget("power", "60kW", 1000)}, power=59_500)
    rig.add("nowhere", nodeSelector={"no": "node"})
    for name, cores in (("first", "2"), ("second", "1"), ("third", "2")):
        rig.add(name, requests={"cpu": cores})
    rig.add("gated", requests={"cpu": "3"}, **GATED)

    rig.run()

    assert " As of 08:00 UTC, " in rig.said_in_full("first").message
    assert [figures(rig, name) for name in ("first", "second", "third", "gated")] == [
        "it needs 2 kW of room, which has 500 W free; no pod goes before it.",
        "it needs 1 kW of room, which has 500 W free; 1 pod goes before it.",
        "it needs 2 kW of room, which has 500 W free; 2 pods go before it.",
        "it needs 3 kW of room, which has 500 W free; 3 pods go before it.",
    ]


def test_every_budget_that_holds_it_is_named_and_no_other():
    budgets = {name: budget(name, "100W") for name in ("feed", "team", "roomy")}
    rig = rig_with(budgets, feed=80.01, team=120, roomy=10)

    rig.see("p", requests={"cpu": "2"})

    assert figures(rig, "p") == (
        "it needs 20 W of feed, which has 19.99 W free; "
        "it needs 20 W of team, which has 0 W free; "
        "cluster metric team is above its tolerance of 100 W; no pod goes before it."
    )


def test_a_budget_without_a_reading_blames_its_meter():
    rig = rig_with({"feed": budget("feed", "100W")}, feed=float("nan"))

    rig.see("p", requests={"cpu": "2"})

    assert figures(rig, "p").startswith("feed has no reading, as its meter or its query is at")


def test_under_shares_only_the_pods_that_surely_go_first_are_counted():
    rig = rig_with({"feed": budget("feed", 100, shares={"*": 1})}, feed=95)
    for name in ("a1", "a2", "b1"):
        rig.add(name, namespace=name[0], requests={"cpu": "1"})

    rig.run()

    assert figures(rig, "a2").endswith("at least 1 pod goes before it.")
    assert figures(rig, "b1").endswith("it is next in its namespace.")


def test_a_moving_reading_rewrites_one_status_in_ten_seconds_and_makes_no_event():
    rig = rig_with({"feed": budget("feed", "100W")}, feed=95)
    for number in range(100):
        rig.add(f"p{number}", requests={"cpu": "1"})
    rig.run()
    rig.fail_over()
    for name in rig.pods:
        status = {"type": "PodScheduled", "status": "False", **dict(rig.conditions)[name]._asdict()}
        rig.pods[name]["status"] = {"conditions": [status]}
        rig.show(name)
    rig.run()
    rig.conditions.clear()
    rig.events.clear()

    for step in range(40):
        rig.measure(feed=91 + step / 10)
        rig.run(10)

    assert (9 <= len(rig.conditions) <= 11, rig.events) == (True, [])
    assert "which has 5 W free" not in figures(rig, "p0")
