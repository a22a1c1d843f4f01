"""The part of the estimator that learns about pods, from each source of evidence that there is."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scoring.config.view import View
from scoring.learning.bounds import Gains
from scoring.learning.drawn import Drawn
from scoring.learning.evidence import Template
from scoring.learning.knowledge import RowKey, row_keys
from scoring.learning.lives import Lives, Moves
from scoring.learning.pod_series import PodSeries
from scoring.learning.scene import Scene
from scoring.learning.watching import Watched, Watcher
from scoring.learning.waves import USUAL_SPREAD
from scoring.model.arrays import Mask
from scoring.model.publication import PodUsage
from scoring.model.running import Running


class Pods(NamedTuple):
    running: Running
    usage: PodUsage


class PodLearner:
    def __init__(self, view: View, step: float) -> None:
        args = view.config.args
        window = args.in_flight.window
        self._resources = view.resources
        self._lives = Lives(
            view.resources, step=step, window=window, warm_up=args.in_flight.longest_warm_up
        )
        self._steps_per_window = window / step
        self._watchers: dict[RowKey, Watcher] = {}
        self._moves: Moves | None = None
        self._is_throttled: Mask | None = None
        self._spread = USUAL_SPREAD

        def series_of(query: str) -> PodSeries:
            return PodSeries(self._lives, query, step=step, window=window)

        self._cores = series_of(args.pod_usage)
        sources = [
            *((RowKey(is_budget=False, name=name), each) for name, each in args.node_metrics()),
            *(
                (RowKey(is_budget=True, name=name), each)
                for name, each in args.cluster_metrics.items()
            ),
        ]
        self._parts = {key: series_of(each.pod_query) for key, each in sources if each.pod_query}

        self.templates: list[Template] = []
        self.parts: dict[RowKey, dict[str, Drawn]] = {}
        self.watched: dict[RowKey, Watched] = {}
        self.has_seen_a_start = False

    def observe(self, now: float, view: View, pods: Pods | None) -> None:
        """Each step begins with this. History shows no pods."""
        # A row that was not watched through a step has missed its starts and its freed blocks.
        self._watchers = {key: self._watchers[key] for key in self.watched}
        self.watched = {}
        self._is_throttled = pods.running.is_throttled if pods else None
        if pods is None:
            return
        lives = self._lives
        self._moves = lives.observe(now, pods.running, view.criteria.columns)
        # A first pod that is stuck before its start must not keep all others out.
        self.has_seen_a_start |= lives.has_seen_a_start or pods.running.has_stalled
        self.parts = {
            key: self._parts_under(key, values)
            for key, values in zip(row_keys(view), pods.usage.parts, strict=True)
            if key in self._parts
        }
        cores = self._cores.observe(pods.usage.cores)
        self.templates = []
        for name, pod in lives.seen.items():
            pool, size = lives.pool_of(pod)
            template = Template(
                name=name,
                pod=pod,
                pool=pool,
                size=size,
                lacks_requests=pool == lives.pool_without_requests,
                cores=cores.get(name),
            )
            self.templates.append(template)
        self._spread = max(map(_spread_of, self.templates), default=USUAL_SPREAD)

    def watch(self, key: RowKey, scene: Scene, gains: Gains, is_measured: Mask) -> Gains:
        """Learn from one row's reading, and correct the gains that requests stood in for."""
        if key not in self._watchers:
            self._watchers[key] = Watcher(self._lives, self._resources, self._steps_per_window)
        if self._is_throttled is not None:
            scene = scene.without(self._is_throttled)
        gains, self.watched[key] = self._watchers[key].observe(
            scene, self._moves, gains, is_measured, spread=self._spread
        )
        return gains

    def _parts_under(self, key: RowKey, values: Mapping[str, float]) -> dict[str, Drawn]:
        seen = self._parts[key].observe(values)
        return {template: each.under(is_budget=key.is_budget) for template, each in seen.items()}


def _spread_of(template: Template) -> float:
    """Of its pods' use, as a share of their mean. A few pods may be alike only by chance."""
    cores = template.cores.together if template.cores else None
    if cores is None or cores.took is None or cores.mean <= 0 or template.pod.has_devices:
        return USUAL_SPREAD
    return min(cores.spread / cores.mean + 1 / math.sqrt(cores.pods), USUAL_SPREAD)
