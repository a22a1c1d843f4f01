"""What each of the policies' queries returns, from a scrape of the simulated world."""

from collections.abc import Mapping, Sequence

import numpy as np

from bench.placement.policies import CPU_USAGE, POD_WATTS
from bench.placement.world import World
from scoring.config.schema import Config
from scoring.model.arrays import Floats
from scoring.model.fleet import Series


class Monitoring:
    def __init__(self, world: World, nodes: Sequence[str]) -> None:
        self._world = world
        self._nodes = nodes
        self._idle = world.scrape()
        self._scraped = self._idle

    def scrape(self) -> None:
        self._scraped = self._world.scrape()

    def series(self, config: Config) -> dict[str, list[Series]]:
        """By query."""
        world = self._world
        watts = self._scraped["watts"]
        by_node = {
            **self._scraped,
            CPU_USAGE: self._scraped["cores"],
            "watts_over_idle": watts - self._idle["watts"],
        }
        supply = world.site_budgets
        if supply is None:
            supply = (world.budget or 0) * world.site_shares
        sites = [str(site) for site in range(len(supply))]
        found = {
            **{query: _labelled("node", self._nodes, each) for query, each in by_node.items()},
            "site_watts": _labelled("site", sites, np.bincount(world.site_of, watts).astype(float)),
            "supply": _labelled("site", sites, supply.astype(float)),
            "total_watts": [Series({}, float(watts.sum()))],
        }
        if query := config.args.pod_usage_query():
            found[query] = _by_pod(world.cores_by_job())
        if config.args.pod_queries():
            found[POD_WATTS] = _by_pod(world.watts_by_job())
        return found


def _labelled(label: str, names: Sequence[str], values: Floats) -> list[Series]:
    pairs = zip(names, values.tolist(), strict=True)
    return [Series({label: name}, value) for name, value in pairs]


def _by_pod(values: Mapping[int, float]) -> list[Series]:
    return [
        Series({"namespace": "default", "pod": str(number)}, value)
        for number, value in values.items()
    ]
