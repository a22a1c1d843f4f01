"""`python -m bench.sites`: the engine's CPU for a placement, under 500 sites and under one."""

import itertools
import json
import logging
import statistics
import time
from typing import Any

import structlog

from bench.units import MICROSECONDS_IN_A_SECOND
from berth.sandbox import objects
from scheduler.cache import nodes
from scheduler.cache.pods import parse_with_rejections
from scheduler.commands import Bind, Command
from scheduler.engine import Engine, take_turn
from scoring.config.loading import parse_config
from scoring.metrics.results import Result
from scoring.model import fleet, wire
from scoring.model.publication import Publication
from scoring.model.series import Series
from scoring.server.state import State

_NODES = 5000
_NODES_AT_A_SITE = 10
_SITE_OF = {f"n{number}": f"site-{number // _NODES_AT_A_SITE}" for number in range(_NODES)}
_BATCHES = (32, 1)
_ROUNDS = 200
# No limit and no budget ever holds a pod.
_DEGREES = 40.0
_TEMP = {"query": "temp", "ideal": 0, "worst": 90, "weight": 1}
_WATTS = 100.0
_FEED = {"query": "watts", "tolerance": 1e6, "impact": {"perRequest": {"cpu": 9}}}


class _Placer:
    """The scorer's state and the engine, with publications passed as they are over HTTP."""

    def __init__(self, budget: dict[str, Any], watts: list[Series]) -> None:
        args = {
            "prometheusURL": "http://127.0.0.1",
            "metrics": {"temp": _TEMP},
            "clusterMetrics": {"feed": _FEED | budget},
        }
        config = parse_config(json.dumps(args), "config")
        self._scorer = State(config)
        self._numbers = itertools.count()
        self._chosen: list[Command] = []
        self._publication: Publication | None = None
        self._engine = Engine("berth", time.monotonic)
        for name, site in _SITE_OF.items():
            node = objects.node(name, {"site": site})
            self._scorer.set_node(name, fleet.Node.parse(node))
            self._engine.cluster.set_node(name, nodes.Node.parse(node))
        temps = [Series({"node": name}, _DEGREES) for name in _SITE_OF]
        results = {
            "temp": Result(good=temps, fetched_at=0.0, error=None),
            "watts": Result(good=watts, fetched_at=0.0, error=None),
        }
        self._scorer.set_results(config, results)

    def seconds_per_placement(self, batch: int) -> float:
        for number in itertools.islice(self._numbers, batch):
            pod = objects.pod(f"p{number}", requests={"cpu": "100m"}, schedulerName="berth")
            pod["metadata"] |= {"namespace": "ns", "uid": str(number), "resourceVersion": "1"}
            pod["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
            self._engine.pods.on_pod(f"ns/p{number}", parse_with_rejections(pod, "berth"))
        started = time.process_time()
        # On a busy machine a cycle ends early, and the next is then due at once.
        while not take_turn(self._engine, self._fetch, self._chosen.append):
            if not self._engine.pods.queue.groups():
                break
        seconds = time.process_time() - started
        binds = [each for each in self._chosen if isinstance(each, Bind)]
        if len(binds) != batch:
            raise RuntimeError(f"{len(binds)} pods of {batch} were placed")
        for each in binds:
            self._engine.pods.on_written(each.pod, None)
        self._chosen.clear()
        return seconds / batch

    def _fetch(self) -> Publication:
        known = wire.versions_of(self._publication)
        sent = wire.encode(self._scorer.publication(time.monotonic()), known)
        self._publication = wire.decode(sent, self._publication)
        return self._publication


def main() -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    by_site = [Series({"site": site}, _WATTS) for site in set(_SITE_OF.values())]
    under_one = _Placer({}, [Series({}, _WATTS)])
    under_many = _Placer({"topologyKey": "site"}, by_site)
    for batch in _BATCHES:
        seconds_under_one = []
        seconds_under_many = []
        for _ in range(_ROUNDS):
            seconds_under_one.append(under_one.seconds_per_placement(batch))
            seconds_under_many.append(under_many.seconds_per_placement(batch))
        one = statistics.median(seconds_under_one) * MICROSECONDS_IN_A_SECOND
        many = statistics.median(seconds_under_many) * MICROSECONDS_IN_A_SECOND
        print(f"batch of {batch:2}: {one:4.0f} µs, and {many:4.0f} µs by site: {many / one:.2f}x")


if __name__ == "__main__":
    main()
