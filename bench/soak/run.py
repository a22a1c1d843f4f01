"""One run: the plan's time of trouble, and then a calm in which everything should come right."""

import random
import time
from collections.abc import Callable

from bench.soak import accounts, health, tenants
from bench.soak.chaos import Chaos
from bench.soak.diary import Diary
from bench.soak.jobs import Jobs
from bench.soak.plan import make_plan
from bench.soak.pods import Pods
from bench.soak.power import Power, new_budgets
from bench.soak.record import Footprint, Happening, Record, Stall
from bench.soak.stage import Stage
from berth.sandbox.core import Sandbox
from kube.annotations import ACCOUNTS
from kube.objects import Json, annotations_of
from kube.watch import Watch

_TICK_SECONDS = 0.25
_SECONDS_BETWEEN_CHECK_UPS = 2.0
# From a scorer's last try of Prometheus to the check-up that finds it gone.
_SECONDS_TO_EXIT = 10.0
# A scrape that takes longer than this fails.
_STALL_SECONDS = 1.0
# Time for the backlog of Jobs to run several times over.
_LONGEST_CALM_SECONDS = 480.0
_LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{accounts.HOME}/leases"


class Soak:
    def __init__(self, sandbox: Sandbox, *, seconds: float, seed: int) -> None:
        self._sandbox = sandbox
        self._plan = make_plan(seconds, seed)
        self._record = Record(budgets=new_budgets())
        self._diary = Diary(sandbox.path("diary.log"))
        self._pods = Pods(self._record, self._diary)
        self._jobs = Jobs(self._record, self._diary)
        self._power = Power(self._pods, self._diary, random.Random(seed))
        self._stage = Stage(sandbox, self._power.samples)
        self._api = self._stage.plane.client
        self._tenants = tenants.Tenants(self._api, self._pods, self._jobs, random.Random(seed))
        self._chaos = Chaos(
            self._plan, stage=self._stage, power=self._power, record=self._record, diary=self._diary
        )
        self._next_check_up = 0.0

    def run(self) -> Record:
        self._diary.begin()
        self._watch(tenants.PODS, self._pods.on_change)
        self._watch(tenants.JOBS, self._jobs.on_change)
        self._watch(_LEASES, self._note_berths_accounts)
        self._tenants.move_in()

        while self._diary.now() < self._plan.seconds:
            self._tenants.ask_for_more(self._diary.now())
            self._tick()
        deadline = self._plan.seconds + _LONGEST_CALM_SECONDS
        while self._leftovers() and self._diary.now() < deadline:
            self._tick()

        record = self._record
        record.leftovers = self._leftovers()
        record.errors += health.errors_logged(self._stage)
        record.counts[Happening.FAIR_REQUEST] = accounts.requests_under_fairness(self._stage.plane)
        return record

    def _tick(self) -> None:
        now = self._diary.now()
        self._chaos.advance(now)
        self._tenants.finish_work(now)
        draws = self._power.draws(self._record.budgets)
        for name, draw in draws.items():
            self._record.budgets[name].draws.append(draw)

        if now >= self._next_check_up:
            self._next_check_up = now + _SECONDS_BETWEEN_CHECK_UPS
            lacked = self._chaos.lacked_prometheus_since(now - _SECONDS_TO_EXIT)
            health.restart_what_has_exited(self._stage, self._record, now, lacks_prometheus=lacked)
            self._measure_memory(now)
            figures = (f"{name} {it.watts:.0f}/{it.supply:.0f}" for name, it in draws.items())
            self._diary.write(f"DRAW {', '.join(figures)}")
        self._rest()

    def _measure_memory(self, now: float) -> None:
        sizes = health.megabytes_by_life(self._stage)
        for life, megabytes in sizes.items():
            footprint = Footprint(at=now, megabytes=megabytes)
            self._record.memory.setdefault(life, []).append(footprint)
        figures = (f"{life.name}/{life.pid} {size:.1f}" for life, size in sizes.items())
        self._diary.write(f"MEGABYTES {', '.join(figures)}")

    def _rest(self) -> None:
        """Only a late waking is a stall. A wait for Berth's answer must not excuse Berth."""
        due = self._diary.now() + _TICK_SECONDS
        time.sleep(_TICK_SECONDS)
        woke = self._diary.now()
        if woke - due > _STALL_SECONDS:
            self._record.stalls.append(Stall(start=due, end=woke))
            self._diary.write(f"STALL of {woke - due:.1f}s")

    def _leftovers(self) -> list[str]:
        return [*self._pods.leftovers(), *self._jobs.leftovers()]

    def _watch(self, path: str, on_change: Callable[[str, Json | None], None]) -> None:
        watch = Watch(self._api, path, parse=dict, on_change=on_change)
        self._sandbox.on_exit(watch.stop)
        watch.start()

    def _note_berths_accounts(self, _key: str, lease: Json | None) -> None:
        """For whoever reads the diary. No verdict rests on them."""
        if lease and ACCOUNTS in annotations_of(lease):
            self._diary.write(f"ACCOUNTS {annotations_of(lease)[ACCOUNTS]}")
