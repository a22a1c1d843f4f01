"""The leader's accounts, as a scorer shows them and as a waiting pod is told of them."""

import msgspec
import pytest

from scoring.model.obstacles import pause_of
from scoring.model.refusals import BudgetCause, LimitCause, LimitRefusal
from scoring.model.series import Series
from scoring.model.statement import MOST_BYTES_ON_A_LEASE, Statement
from scoring.ranking.answer import candidates_among
from scoring.ranking.report import rank_report
from scoring.server.standing import standing
from tests.support.rig import Rig
from tests.support.snapshots import config_of, pod_info
from tests.support.specs import PROMPT_LOADS, WARMED_UP, metric

TEN_WATTS = {"perRequest": {"cpu": 10}}
POWER = {"query": "power", "tolerance": 100, "impact": TEN_WATTS}
ABOVE_IDLE = {**POWER, "query": "load"}
CORE = {"cpu": "1"}
TERMS = ("tolerance", "measured", "inFlight", "reserved", "holdback", "headroom")


def terms(rig, statement=None):
    [budget] = standing(rig.leaders_snapshot(statement=statement))["budgets"]
    return [budget[name] for name in TERMS]


def refusal(rig, name):
    return rig.engine.pods.pending[f"ns/{name}"].wait.refusal


def causes(rig, name):
    return [(each.budget, each.cause) for each in refusal(rig, name).budgets]


def pause_for(rig, pod):
    snapshot = rig.leaders_snapshot(pod)
    pause = pause_of(snapshot, snapshot.cost_of(pod, 0), candidates_among(snapshot, None)[0])
    return pause and [each.cause for each in pause.budgets]


def after_an_eviction(config, before, after):
    rig = Rig(
        "a", config=config_of(onBreach="evict", breachFor="0s", inFlight=PROMPT_LOADS, **config)
    )
    for name in ("p0", "p1"):
        offered = {"berth.dev/evict": "true"}
        rig.add(name, owner="Job", workload=name, nodeName="a", requests=CORE, annotations=offered)
        rig.start(name)
    rig.run(61)
    rig.measure(**before)
    rig.run(5)
    [victim] = rig.evicted
    rig.end(victim)
    rig.measure(**after)
    rig.run(5)
    return rig


def test_all_the_headroom_is_held_back_until_an_eviction_shows_and_the_pod_is_told_so():
    rig = after_an_eviction({"clusterMetrics": {"power": POWER}}, {"power": 105}, {"power": 70})

    rig.see("new", requests=CORE)

    assert terms(rig) == [100, 70, 0, 0, 30, 0]
    assert causes(rig, "new") == [("power", BudgetCause.HOLDBACK)]
    assert pause_for(rig, pod_info(requests={"cpu": 1000})) == [BudgetCause.HOLDBACK]
    assert rig.said("new").message == (
        "Scheduling is paused: cluster metric power keeps its room empty after shedding, "
        "as a holdback."
    )


def test_one_pods_draw_is_held_back_after_that_and_is_blamed_only_where_it_is_the_cause():
    rig = after_an_eviction({"clusterMetrics": {"power": POWER}}, {"power": 105}, {"power": 95})
    rig.run(70)
    rig.measure(power=85)

    rig.see("small", requests=CORE)
    rig.see("large", requests={"cpu": "2"})

    assert terms(rig) == [100, 85, 0, 0, 10, 5]
    assert causes(rig, "small") == [("power", BudgetCause.HOLDBACK)]
    assert causes(rig, "large") == [("power", BudgetCause.POD_TOO_LARGE)]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_limits_holdback_is_named_and_shown_too(sign):
    limit = metric("m", 0, sign * 100, impact={"perRequest": {"cpu": sign * 10}})
    readings = ({"m": {"a": sign * value}} for value in (105, 70))
    rig = after_an_eviction({"metrics": {"m": limit}}, *readings)

    rig.see("new", requests=CORE)

    snapshot = rig.leaders_snapshot()
    [held] = standing(snapshot)["heldLimits"]
    [rejected] = rank_report(snapshot, snapshot.cost_of_no_pod(), {}, None)["rejected"]
    assert (LimitRefusal(LimitCause.HOLDBACK, "m"), 1) in refusal(rig, "new").counts
    assert (held["value"], held["holdback"], held["headroom"]) == (sign * 70, 30, 0)
    assert rejected["reason"] == (
        f"m is {sign * 70}, and keeps its room empty after shedding, as a holdback"
    )


def test_what_is_reserved_is_shown_and_stands_only_in_the_way_of_the_pods_behind():
    rig = Rig("a", config=config_of(clusterMetrics={"power": POWER}), power=50)
    rig.see("running", requests={"cpu": "3"})

    rig.see("urgent", priority=9, requests={"cpu": "4"})

    assert terms(rig) == [100, 50, 30, 40, 0, -20]
    small = {"requests": {"cpu": 1000}}
    assert pause_for(rig, pod_info(**small)) == [BudgetCause.RESERVED]
    assert pause_for(rig, pod_info(priority=9, **small)) is None
    rig.end("urgent")
    rig.run(1)
    assert terms(rig) == [100, 50, 30, 0, 0, 20]


def test_a_nominees_draw_is_reserved_but_not_from_itself():
    rig = Rig("a", config=config_of(clusterMetrics={"power": ABOVE_IDLE}), load=0, preempts=True)
    rig.add("low", nodeName="a", requests={"cpu": "8"})
    rig.start("low")
    rig.run(WARMED_UP)

    rig.see("urgent", priority=9, requests={"cpu": "6"})

    assert terms(rig) == [100, 0, 0, 60, 0, 40]
    large = {"priority": 9, "requests": {"cpu": 6000}}
    assert pause_for(rig, pod_info("other", **large)) == [BudgetCause.RESERVED]
    assert pause_for(rig, pod_info("urgent", **large)) is None


def test_a_pod_whose_bind_is_not_seen_yet_is_in_flight_and_one_that_is_counts_once():
    rig = Rig("a", config=config_of(clusterMetrics={"power": POWER}), power=50)
    rig.see("bound", requests=CORE)
    rig.lands = False

    rig.see("chosen", requests={"cpu": "2"})

    assert terms(rig) == [100, 50, 30, 0, 0, 20]
    asking = msgspec.structs.replace(pod_info("bound"), key="ns/bound")
    assert rig.leaders_snapshot(asking).budgets.account.in_flight[0] == 20


def test_a_nominee_that_also_waits_for_the_budget_is_reserved_for_once():
    rig = Rig("a", config=config_of(clusterMetrics={"power": ABOVE_IDLE}), load=0, preempts=True)
    rig.add("low", nodeName="a", requests={"cpu": "8"})
    rig.start("low")
    rig.run(61)
    rig.see("urgent", priority=9, requests={"cpu": "6"})
    rig.measure(load=30)

    rig.end("low")
    rig.see("small", nodeName="a", requests={"cpu": "2"})

    assert (causes(rig, "urgent")[0][0], terms(rig)) == ("power", [100, 30, 20, 60, 0, -10])


def test_a_scorer_adds_newer_binds_to_a_statement_but_not_its_own_opinion_of_older_ones():
    rig = Rig("a", config=config_of(clusterMetrics={"power": POWER}), power=50)
    rig.see("older", requests=CORE)
    rig.run(5)
    statement = rig.statement()
    doubled = {**POWER, "impact": {"perRequest": {"cpu": 20}}}
    rig.scorer.set_results(config_of(clusterMetrics={"power": doubled}), {})
    assert terms(rig, statement) == [100, 50, 10, 0, 0, 40]

    rig.add("newer", nodeName="a", requests=CORE)

    assert terms(rig, statement) == [100, 50, 30, 0, 0, 20]


def test_a_statement_is_as_old_as_its_making_however_lately_it_was_passed_on():
    rig = after_an_eviction({"clusterMetrics": {"power": POWER}}, {"power": 105}, {"power": 70})
    statement = rig.statement()

    rig.now += 20

    assert terms(rig, statement) == [100, 70, 0, 0, 0, 30]


def racks(team, *full):
    """Four racks under a budget each, all inside one team's."""
    budgets = {
        "rack": {**POWER, "query": "rack", "topologyKey": "rack"},
        "team": {**POWER, "query": "team"},
    }
    rig = Rig(config=config_of(clusterMetrics=budgets))
    for name in "abcd":
        rig.node(name, {"rack": name})
    fill(rig, team, *full)
    return rig


def fill(rig, team, *full):
    rig.measure(team=team, rack=[Series({"rack": r}, 95 if r in full else 0) for r in "abcd"])


def test_a_pod_is_told_of_the_budget_that_leaves_it_no_node_and_not_of_a_full_rack():
    rig = racks(95, "a")

    rig.see("p", requests=CORE)

    assert causes(rig, "p") == [("team", BudgetCause.NEVER_FITS)]
    snapshot = rig.leaders_snapshot()
    cost = snapshot.cost_of(pod_info(requests={"cpu": 1000}), 0)
    assert "metric team" in rank_report(snapshot, cost, {}, None)["blocked"]


def test_its_message_moves_on_when_the_budget_that_it_names_is_no_longer_the_cause():
    rig = racks(0, *"abcd")
    rig.see("p", requests=CORE)
    assert "metric rack at a, b, c and 1 more" in rig.said("p").message

    fill(rig, 95, "a")
    rig.run(1)

    assert "metric team" in rig.said("p").message


def test_budgets_that_leave_no_node_only_together_are_all_named():
    budgets = {name: {**POWER, "nodeSelector": {"side": name}} for name in ("east", "west")}
    rig = Rig(config=config_of(clusterMetrics=budgets), power=101)
    for name in budgets:
        rig.node(name, {"side": name})

    rig.see("p")

    assert causes(rig, "p") == [("east", BudgetCause.OVER), ("west", BudgetCause.OVER)]


def test_a_statement_fits_in_a_lease_and_keeps_the_sites_that_have_commitments():
    sites = [f"{number:04}-{'x' * 58}" for number in range(2000)]
    readings = [Series({"site": site}, 50) for site in sites]
    budget = {**POWER, "topologyKey": "site"}
    rig = Rig(config=config_of(clusterMetrics={"power": budget}), power=readings)
    for site in sites:
        rig.node(site, {"site": site})
    for name, priority in (("running", 0), ("urgent", 9)):
        rig.see(name, priority=priority, requests={"cpu": "4"}, nodeSelector={"site": sites[-1]})

    text = rig.statement().encode(MOST_BYTES_ON_A_LEASE)

    lines = msgspec.json.decode(text, type=Statement).sites
    assert (len(text) <= 128 * 1024, 500 < len(lines) < 2000) == (True, True)
    shown = standing(rig.leaders_snapshot())["budgets"]
    assert (len(shown), shown[0]["site"], shown[0]["reserved"]) == (2000, sites[-1], 40)


def test_a_statement_fits_however_many_pods_wait_for_volumes():
    assumed = {f"{number:036}": "node" for number in range(5000)}
    statement = Statement(leader="l", made_at=0, sites=[], nodes=[], assumed=assumed)

    assert 100_000 < len(statement.encode(MOST_BYTES_ON_A_LEASE)) <= MOST_BYTES_ON_A_LEASE
