"""`python -m bench.learning`: what learning costs on 5,000 nodes, six metrics and 500 sites."""

import json
import statistics
import time
import tracemalloc

import numpy as np

from bench.units import BYTES_IN_A_MB, MILLISECONDS_IN_A_SECOND
from berth.sandbox import objects
from scoring.config.loading import parse_config
from scoring.learning.estimator import Estimator
from scoring.metrics.results import Result
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.series import Series
from scoring.server.state import State

_NODES = 5000
_HARDWARE_CLASSES = 10
_SITES = 500
_STEPS_TIMED = 40
_STEPS_TRACED = 80
_POLLS_TRACED = 3
_CORES_OF_A_NODE = 8
# Every metric is a line through the use, so there is always something to learn.
_READING_PER_CORE = 10
_METRICS = [f"m{number}" for number in range(6)]
_USAGE = "rate(busy[2m])"


def _state() -> State:
    args = {
        "prometheusURL": "http://127.0.0.1",
        "inFlight": {"impact": "auto", "usage": {"cpu": _USAGE}},
        "metrics": {
            name: {"query": name, "ideal": 0, "worst": 90, "weight": 1} for name in _METRICS
        },
        "clusterMetrics": {"feed": {"query": "feed", "tolerance": 900, "topologyKey": "site"}},
    }
    state = State(parse_config(json.dumps(args), "config"))
    for number in range(_NODES):
        labels = {
            "site": str(number % _SITES),
            "kubernetes.io/arch": str(number // _SITES % _HARDWARE_CLASSES),
        }
        state.set_node(f"n{number}", Node.parse(objects.node(f"n{number}", labels)))
    return state


def _poll(state: State, rng: np.random.Generator) -> dict[str, Result]:
    cores = rng.uniform(0, _CORES_OF_A_NODE, _NODES)
    by_node = {_USAGE: cores} | dict.fromkeys(_METRICS, _READING_PER_CORE * cores)
    series = {
        query: [Series({"node": f"n{number}"}, value) for number, value in enumerate(values)]
        for query, values in by_node.items()
    }
    sums = cores.reshape(-1, _SITES).sum(axis=0)
    series["feed"] = [Series({"site": str(site)}, value) for site, value in enumerate(sums)]
    results = {
        query: Result(good=each, fetched_at=0.0, error=None) for query, each in series.items()
    }
    state.set_results(state.config, results)
    state.measurer.measurements(0.0)  # Matching these to nodes is the scorer's work in any case.
    return results


def main() -> None:
    state = _state()
    ledger = Ledger("")
    rng = np.random.default_rng(0)
    _print_time(state, ledger, rng)
    _print_memory(state, ledger, rng)


def _print_time(state: State, ledger: Ledger, rng: np.random.Generator) -> None:
    estimator = Estimator(state.view)
    gathering = []
    fitting = []
    publishing = []
    for step in range(_STEPS_TIMED):
        _poll(state, rng)
        started = time.process_time()
        learn = state.estimate(estimator, step * estimator.step, ledger)
        gathered = time.process_time()
        state.learnt = learn()
        fitted = time.process_time()
        state.publication(0.0)
        published = time.process_time()
        gathering.append(gathered - started)
        fitting.append(fitted - gathered)
        publishing.append(published - fitted)

    under_the_lock = statistics.median(gathering) + statistics.median(publishing)
    outside = statistics.median(fitting)
    print(f"{(under_the_lock + outside) / estimator.step:.1%} of a core")
    print(
        f"{MILLISECONDS_IN_A_SECOND * under_the_lock:.0f} ms under the lock, "
        f"{MILLISECONDS_IN_A_SECOND * outside:.0f} outside"
    )


def _print_memory(state: State, ledger: Ledger, rng: np.random.Generator) -> None:
    polls = [_poll(state, rng) for _ in range(_POLLS_TRACED)]
    tracemalloc.start()
    estimator = Estimator(state.view)
    for step in range(_STEPS_TRACED):
        state.set_results(state.config, polls[step % len(polls)])
        state.learnt = state.estimate(estimator, step * estimator.step, ledger)()
        state.publication(0.0)
    kept, peak = tracemalloc.get_traced_memory()
    print(f"{kept / BYTES_IN_A_MB:.0f} MB kept, {peak / BYTES_IN_A_MB:.0f} MB at the peak")


if __name__ == "__main__":
    main()
