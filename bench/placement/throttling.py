"""A run in which pods opt in to throttling. A slowed job takes that much longer."""

from collections import defaultdict
from functools import partial

from msgspec import structs

from bench.placement.jobs import Job
from bench.placement.policies import Policy
from bench.placement.scenarios import Scenario
from bench.placement.shedding import SheddingSimulation
from bench.placement.world import STEP
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.throttled import Size, is_limited
from scheduler.cache.pods import Pod
from scheduler.cache.throttleability import Throttleability
from scheduler.commands import Command, Direction, Resize, Resizes
from scoring.model.draw import MILLICORES_IN_A_CORE
from scoring.model.pod_info import Throttle


class ThrottlingSimulation(SheddingSimulation):
    def __init__(self, scenario: Scenario, policy: Policy, seed: int) -> None:
        super().__init__(scenario, policy, seed)
        self._seconds_lost: dict[int, float] = defaultdict(float)

    def _start(self, job: Job, pod: Pod) -> None:
        terms = Throttleability(
            share=self._policy.throttle_share,
            obstacle=None,
            sizes={"app": Size(request=pod.requests.get("cpu", 0), limit=0)},
            record=None,
            is_guaranteed=False,
            scheduler=DEFAULT_SCHEDULER_NAME,
        )
        super()._start(job, structs.replace(pod, throttleability=terms))

    def _carry_out(self, command: Command) -> None:
        if not isinstance(command, Resizes):
            super()._carry_out(command)
            return
        for resize in command.resizes:
            self._resize(resize)

    def _resize(self, resize: Resize) -> None:
        number = int(resize.pod.uid)
        pod = self._shown[number]
        if pod.throttleability is None:
            return
        sizes = resize.sizes or pod.throttleability.sizes
        record = resize.new_record or pod.throttleability.record
        if resize.direction is Direction.RESTORE:
            record = None
        limit = sizes["app"].limit
        throttle = None
        if record and is_limited(sizes, record):
            throttle = Throttle(limit=limit, used=record.used)
        terms = pod.throttleability._replace(sizes=sizes, record=record)
        self.world.throttle(number, limit / MILLICORES_IN_A_CORE)
        self._show(structs.replace(pod, throttle=throttle, throttleability=terms))

    def _step(self) -> None:
        now = self._now
        super()._step()
        for pod in self._engine.pods.throttled.values():
            number = int(pod.uid)
            _, start, job = self.world.running[number]
            if wanted := job.use_after(now - start):
                speed = self.world.cores_of(number, now) / wanted
                self._seconds_lost[number] += STEP * (1 - speed)

    def _finish(self, pod: Pod) -> None:
        lost = self._seconds_lost.pop(int(pod.uid), 0.0)
        if lost >= STEP and int(pod.uid) not in self._evicted:
            self._at(self._now + lost, partial(self._finish, pod))
        else:
            super()._finish(pod)
