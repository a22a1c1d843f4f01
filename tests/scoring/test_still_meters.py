"""A slow or a coarse power meter may have frozen, so it shows no pod until it moves."""

import pytest

from berth.sandbox import objects
from scoring.metrics.results import Result
from scoring.model.series import Series
from scoring.readings.faults import Kind
from scoring.readings.witnesses import Witnesses
from tests.support.snapshots import config_of, pod_info, snapshot_of, state_of

POLL = 30
TEN_WATTS = {"perRequest": {"cpu": 10}}


def slow_until(end):
    return lambda now: 300 + min(now, end) // 120


def watch(outlets, *, query, starts, until):
    """All outlets are at site a. `starts` has the time at which each node's pod does."""
    budget = {"query": query, "tolerance": 1000, "topologyKey": "site", "impact": TEN_WATTS}
    config = config_of(scrapeInterval=f"{POLL}s", clusterMetrics={"feed": budget})
    state = state_of(config, [objects.node(name, {"site": name}) for name in "ab"])
    for now in range(0, until, POLL):
        for node in (node for node, at in starts.items() if at == now):
            pod = pod_info(node, node, {"cpu": 1000}, bound_at=now, running_since=now)
            state.set_pod(node, pod, now)
        parts = [
            Series({"site": "a", "outlet": str(at)}, watts(now)) for at, watts in enumerate(outlets)
        ]
        total = [Series({"site": "a"}, sum(each.value for each in parts))]
        witnesses = Witnesses(evaluated_at=now, parts=parts if "sum" in query else None)
        state.set_results(config, {query: Result(total, now, None, witnesses=witnesses)})
        snapshot = snapshot_of(state, now)
    return snapshot, [fault.kind for _, fault in state.measurer.faults()]


@pytest.mark.parametrize(
    ("outlets", "starts", "until", "in_flight", "faults"),
    [
        pytest.param([slow_until(3000)], {"a": 3090}, 3600, 10, [], id="it has frozen"),
        pytest.param([slow_until(3000)], {"a": 3090}, 4200, 10, [Kind.STUCK], id="long ago"),
        pytest.param([slow_until(3000)], {"a": 2970}, 4200, 0, [], id="it has moved since"),
        pytest.param([slow_until(3000)], {"a": 2970, "b": 3090}, 4200, 0, [], id="another site"),
        pytest.param([slow_until(240)], {"a": 3090}, 4200, 0, [], id="it hardly ever moved"),
        pytest.param(
            [slow_until(3000), slow_until(4200)], {"a": 3090}, 4200, 0, [], id="another one moves"
        ),
    ],
)
@pytest.mark.parametrize("query", ["watts", "sum by (site) (watts)"])
def test_a_pod_stays_in_flight_until_its_meter_moves(
    outlets, starts, until, in_flight, faults, query
):
    snapshot, found = watch(outlets, query=query, starts=starts, until=until)

    assert snapshot.budgets.account.in_flight[0] == pytest.approx(in_flight)
    assert found == faults
    # Shedding still goes by it.
    measured = snapshot.measured
    assert measured.budget_is_fresh[0]
    assert not measured.budget_surplus.any()
    assert not measured.budget_is_silent.any()
