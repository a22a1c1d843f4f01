"""The true draw and supply, and what the meters make of them."""

import random
from collections.abc import Iterator

from bench.soak import fleet
from bench.soak.diary import Diary
from bench.soak.plan import Kind
from bench.soak.pods import Pods
from bench.soak.record import Budget, Draw
from bench.soak.workloads import NAMESPACE
from berth.sandbox.monitoring import Sample

# A real meter never rests. These only read high, so that noise excuses no watt over a budget.
_MOST_NOISE_WATTS = 0.3
# An unsigned 32-bit count of milliwatts, at its largest.
_OVERFLOW_WATTS = 4_294_967.295


def new_budgets() -> dict[str, Budget]:
    feeds = {site: Budget(nodes=frozenset(fleet.nodes_at(site))) for site in fleet.SITES}
    return {**feeds, fleet.ROOM: Budget(nodes=frozenset(fleet.SITE_OF))}


class Power:
    def __init__(self, pods: Pods, diary: Diary, rng: random.Random) -> None:
        self._pods = pods
        self._diary = diary
        self._rng = rng
        self._last_read: dict[str, float] = {}
        self.supplies = dict.fromkeys(fleet.SITES, fleet.FULL_SUPPLY)
        self.failed_meters: dict[str, Kind] = {}
        """By node."""

    def draws(self, budgets: dict[str, Budget]) -> dict[str, Draw]:
        now = self._diary.now()
        cores = self._cores_by_node(now)
        supplies = {**self.supplies, fleet.ROOM: fleet.ROOM_WATTS}
        draws = {}
        for name, budget in budgets.items():
            watts = sum(_watts_at(cores[node]) for node in budget.nodes)
            draws[name] = Draw(at=now, watts=watts, supply=supplies[name])
        return draws

    def samples(self) -> Iterator[Sample]:
        """For each of Prometheus' scrapes."""
        now = self._diary.now()
        for site, watts in self.supplies.items():
            yield "supply_watts", {"site": site}, watts
        for pod in self._pods.running():
            yield "pod_busy_cores", {"namespace": NAMESPACE, "pod": pod.name}, pod.cores_at(now)
        for node, cores in self._cores_by_node(now).items():
            yield "node_busy_cores", {"node": node}, cores
            reading = self._read_meter(node, _watts_at(cores))
            if reading is not None:
                yield "node_power_watts", {"node": node, "site": fleet.SITE_OF[node]}, reading

    def _read_meter(self, node: str, watts: float) -> float | None:
        match self.failed_meters.get(node):
            case Kind.METER_VANISHES:
                return None
            case Kind.METER_FREEZES:
                return self._last_read[node]
            case Kind.METER_READS_ZERO:
                return 0.0
            case Kind.METER_OVERFLOWS:
                return _OVERFLOW_WATTS
        self._last_read[node] = watts + self._rng.uniform(0, _MOST_NOISE_WATTS)
        return self._last_read[node]

    def _cores_by_node(self, now: float) -> dict[str, float]:
        cores = dict.fromkeys(fleet.SITE_OF, 0.0)
        for pod in self._pods.running():
            if pod.node:
                cores[pod.node] += pod.cores_at(now)
        return cores


def _watts_at(cores: float) -> float:
    return fleet.IDLE_WATTS + fleet.WATTS_PER_CORE * cores
