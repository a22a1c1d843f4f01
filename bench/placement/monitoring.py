"""What each of the policies' queries returns, from a scrape of the simulated world."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bench.placement.meters import Meters, Sample
from bench.placement.policies import AS_ONE_METER, CPU_USAGE, POD_WATTS, SITE_WATTS, TOTAL_WATTS
from bench.placement.world import World
from scoring.config.schema import Config
from scoring.metrics.results import Result
from scoring.model.arrays import Floats
from scoring.model.series import Series
from scoring.readings.witnesses import Witnesses


class Monitoring:
    def __init__(self, world: World, nodes: Sequence[str], meters: Meters, config: Config) -> None:
        self._config = config
        self._world = world
        self._nodes = nodes
        self._meters = meters
        self._idle = world.scrape()
        self._scraped = self._idle
        self._samples: list[Sample] = []
        self._supply = self._supply_now()
        self._pod_watts: dict[int, float] = {}

    def scrape(self, now: float) -> None:
        self._scraped = self._world.scrape()
        self._samples = self._meters.scrape(self._scraped["watts"], now)
        self._supply = self._supply_now()
        if self._config.args.pod_queries():
            self._pod_watts = self._world.watts_by_job(metered=self._scraped["watts"])

    def results(self, now: float) -> dict[str, Result]:
        """By query."""
        results = {
            query: Result(good=series, fetched_at=now, error=None)
            for query, series in self._series().items()
        }
        return results | self._metered(now)

    def _metered(self, now: float) -> dict[str, Result]:
        """The sums of the nodes' meters: with their parts to witness, and as one meter."""
        by_site = defaultdict[str, float](float)
        parts = []
        stamps = []
        for node, job, watts, at in self._samples:
            site = str(self._world.site_of[node])
            labels = {"node": self._nodes[node], "site": site, "job": job}
            by_site[site] += watts
            parts.append(Series(labels, watts))
            stamps.append(Series(labels, at))
        sums = {
            SITE_WATTS: [Series({"site": site}, watts) for site, watts in by_site.items()],
            TOTAL_WATTS: [Series({}, sum(by_site.values()))] if by_site else [],
        }
        witnesses = Witnesses(evaluated_at=now, stamps=stamps, parts=parts)
        results = {}
        for query, series in sums.items():
            results[query] = Result(good=series, fetched_at=now, error=None, witnesses=witnesses)
            results[AS_ONE_METER[query]] = Result(good=series, fetched_at=now, error=None)
        return results

    def _supply_now(self) -> Floats:
        """By site."""
        world = self._world
        if world.site_budgets is not None:
            return world.site_budgets.astype(float)
        supply: Floats = (world.budget or 0.0) * world.site_shares
        return supply

    def _series(self) -> dict[str, list[Series]]:
        by_node = {
            **self._scraped,
            CPU_USAGE: self._scraped["cores"],
            "watts_over_idle": self._scraped["watts"] - self._idle["watts"],
        }
        sites = [str(site) for site in range(len(self._supply))]
        found = {query: _labelled("node", self._nodes, each) for query, each in by_node.items()}
        found["supply"] = _labelled("site", sites, self._supply)
        found[POD_WATTS] = _by_pod(self._pod_watts)
        if query := self._config.args.pod_usage_query():
            found[query] = _by_pod(self._world.cores_by_job())
        return found


def _labelled(label: str, names: Sequence[str], values: Floats) -> list[Series]:
    pairs = zip(names, values.tolist(), strict=True)
    return [Series({label: name}, value) for name, value in pairs]


def _by_pod(values: Mapping[int, float]) -> list[Series]:
    return [
        Series({"namespace": "default", "pod": str(number)}, value)
        for number, value in values.items()
    ]
