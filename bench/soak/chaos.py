"""Carrying out the plan: moving the supply, and breaking and mending things."""

from collections import deque

from bench.soak.diary import Diary
from bench.soak.plan import Fault, Kind, Plan
from bench.soak.power import Power
from bench.soak.record import Happening, Record
from bench.soak.stage import Stage


class Chaos:
    def __init__(
        self, plan: Plan, *, stage: Stage, power: Power, record: Record, diary: Diary
    ) -> None:
        self._stage = stage
        self._power = power
        self._record = record
        self._diary = diary
        self._supplies = deque(plan.supplies)
        self._coming = deque(plan.faults)
        self._under_way: list[Fault] = []
        self._returning: list[Fault] = []
        """Outages after which Prometheus has been started, and does not answer yet."""

    def advance(self, now: float) -> None:
        while self._supplies and self._supplies[0].at <= now:
            _, site, watts = self._supplies.popleft()
            self._set_supply(site, watts)
        while self._coming and self._coming[0].start <= now:
            fault = self._coming.popleft()._replace(start=now)
            if self._break(fault):
                self._diary.write(f"{fault.kind.name} {' '.join(fault.nodes)}")
                self._under_way.append(fault)
        for fault in [each for each in self._under_way if each.end <= now]:
            self._under_way.remove(fault)
            self._mend(fault, now)
        if self._returning and self._stage.prometheus.is_ready():
            self._note_the_end(self._returning.pop(), now)

    def lacked_prometheus_since(self, time: float) -> bool:
        faults = (*self._under_way, *self._returning)
        ended_since = (each for each in self._record.faults if each.end >= time)
        return any(each.kind is Kind.PROMETHEUS_STOPPED for each in (*faults, *ended_since))

    def _set_supply(self, site: str, watts: float) -> None:
        if watts < self._power.supplies[site]:
            self._record.counts[Happening.SUPPLY_FELL] += 1
        self._power.supplies[site] = watts
        self._diary.write(f"SUPPLY {site} {watts:g}")

    def _break(self, fault: Fault) -> bool:
        """Returns whether there was anything to break."""
        match fault.kind:
            case Kind.LEADER_KILLED:
                leader = self._stage.leader()
                if leader is None:
                    return False
                leader.kill()
            case Kind.PROMETHEUS_STOPPED:
                self._stage.prometheus.kill()
            case _:
                self._power.failed_meters |= dict.fromkeys(fault.nodes, fault.kind)
        return True

    def _mend(self, fault: Fault, now: float) -> None:
        match fault.kind:
            case Kind.LEADER_KILLED:
                for replica in self._stage.replicas:
                    if replica.is_killed:
                        replica.restart()
            case Kind.PROMETHEUS_STOPPED:
                self._stage.prometheus.start()
                self._returning.append(fault)
                return
            case _:
                for node in fault.nodes:
                    del self._power.failed_meters[node]
        self._note_the_end(fault, now)

    def _note_the_end(self, fault: Fault, now: float) -> None:
        self._diary.write(f"{fault.kind.name} is over")
        self._record.faults.append(fault._replace(end=now))
