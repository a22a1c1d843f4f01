"""`python -m bench.in_flight`: the cost of a placement as the pods in flight grow."""

import statistics
import time

import numpy as np

from bench.placement.policies import Policy
from bench.placement.scenarios import HARDWARE, SCENARIOS
from berth.sandbox import objects
from kube.annotations import DEFAULT_SCHEDULER_NAME, GROUP_LABEL
from scoring.metrics.results import Result
from scoring.model.board import Board
from scoring.model.fleet import Node, Series
from scoring.model.residents import Resident
from scoring.server.state import State

_NODES = [f"n{index}" for index in range(1000)]
_REQUESTS = {"cpu": 10, "memory": 2**20}


def _state_with(in_flight: int) -> State:
    config = Policy("", window="60s", impact_scale=1.0).config(SCENARIOS["large"])
    state = State(config, scheduler_name=DEFAULT_SCHEDULER_NAME)
    for index, name in enumerate(_NODES):
        labels = {GROUP_LABEL: HARDWARE[index % len(HARDWARE)].name}
        state.set_node(name, Node.parse(objects.node(name, labels)))
    result = Result([Series({"node": name}, 40.0) for name in _NODES], 0.0, None)
    state.set_results(config, dict.fromkeys(config.args.queries(), result))
    for number in range(in_flight):
        pod = Resident(str(number), _NODES[number % len(_NODES)], _REQUESTS, "other", 0.0, 0.0)
        state.set_resident(pod.uid, pod, 0.0)
    return state


def _seconds_per_placement(state: State, batch: int) -> float:
    """Draw a board; then rank, assume and record each pod of a batch."""
    everywhere, demand = np.ones(len(_NODES), dtype=bool), state.layout.demand(_REQUESTS)
    started = time.process_time()
    board = Board(state.layout, state.readings(1.0))
    for number in range(batch):
        node = board.best(board.rank(demand, {}, everywhere))
        board.assume(demand, node)
        pod = Resident(f"new-{number}", state.layout.nodes[node], _REQUESTS, "other", 1.0)
        state.set_resident(pod.uid, pod, 1.0)
    return (time.process_time() - started) / batch


def main() -> None:
    states = {count: _state_with(count) for count in (0, 1000, 10_000)}
    for batch in (32, 1):
        rounds = [[_seconds_per_placement(s, batch) for s in states.values()] for _ in range(200)]
        medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
        for count, seconds in zip(states, medians, strict=True):
            ratio = seconds / medians[0]
            print(
                f"batch of {batch:2}, {count:6,} in flight: {seconds * 1e6:4.0f} µs, {ratio:.2f}x"
            )


if __name__ == "__main__":
    main()
