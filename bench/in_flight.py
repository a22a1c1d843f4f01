"""`python -m bench.in_flight`: the cost of a placement as the pods in flight grow."""

import statistics
import time
from typing import Any

from bench.placement.policies import BY_HAND
from bench.placement.scenarios import SCENARIOS
from bench.placement.world import World
from bench.units import MICROSECONDS_IN_A_SECOND
from berth.sandbox import objects
from kube.annotations import GROUP_LABEL
from scoring.metrics.results import Result
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo
from scoring.model.publication import Publication
from scoring.model.series import Series
from scoring.model.snapshot import Snapshot
from scoring.ranking.ranker import Ranker
from scoring.server.state import State

_NODES = [f"n{index}" for index in range(1000)]
# In millicores and bytes: so small that no node fills.
_REQUESTS = {"cpu": 10, "memory": 2**20}
# Of every metric on every node, and well within its limit.
_READING = 40.0
_PODS_IN_FLIGHT = (0, 1000, 10_000)
_BATCHES = (32, 1)
_ROUNDS = 200
# The clock stands still, a second after the metrics were read and the pods in flight started.
_START = 0.0
_NOW = 1.0


def _publication() -> Publication:
    world = World(SCENARIOS["heat"], seed=0)
    config = BY_HAND.config(world)
    state = State(config)
    for index, name in enumerate(_NODES):
        labels = {GROUP_LABEL: world.kinds[index % len(world.kinds)].name}
        state.set_node(name, Node.parse(objects.node(name, labels)))
    series = [Series({"node": name}, _READING) for name in _NODES]
    result = Result(good=series, fetched_at=_START, error=None)
    state.set_results(config, dict.fromkeys(config.args.queries(), result))
    return state.publication(_NOW)


def _pod(key: str, node: str, **times: Any) -> PodInfo:
    return PodInfo(key=key, uid=key, node=node, requests=_REQUESTS, **times)


def _ledger_with(in_flight: int) -> Ledger:
    ledger = Ledger("berth")
    for number in range(in_flight):
        pod = _pod(str(number), _NODES[number % len(_NODES)], running_since=_START)
        ledger.set(pod.key, pod, _START)
    return ledger


def _seconds_per_placement(publication: Publication, ledger: Ledger, batch: int) -> float:
    """Take a snapshot; then rank, assume and record each pod of a batch."""
    started = time.process_time()
    snapshot = Snapshot(publication, ledger, _NOW)
    ranker = Ranker(snapshot)
    cost = snapshot.cost_of(_pod("", ""), age=0)
    for number in range(batch):
        ranking = ranker.rank(snapshot.limits.project(cost), {})
        column = ranker.best(ranking, ranking.totals())
        pod = _pod(f"new-{number}", snapshot.criteria.nodes[column], bound_at=_NOW)
        snapshot.assume(snapshot.demand_of(pod), column)
        ledger.set(pod.key, pod, _NOW)
    seconds = time.process_time() - started
    for number in range(batch):
        ledger.set(_pod(f"new-{number}", "").key, None, _NOW)
    return seconds / batch


def main() -> None:
    publication = _publication()
    ledgers = {count: _ledger_with(count) for count in _PODS_IN_FLIGHT}
    for batch in _BATCHES:
        rounds = [
            [_seconds_per_placement(publication, each, batch) for each in ledgers.values()]
            for _ in range(_ROUNDS)
        ]
        medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
        for count, seconds in zip(ledgers, medians, strict=True):
            ratio = seconds / medians[0]
            microseconds = seconds * MICROSECONDS_IN_A_SECOND
            print(f"batch of {batch:2}, {count:6,} in flight: {microseconds:4.0f} µs, {ratio:.2f}x")


if __name__ == "__main__":
    main()
