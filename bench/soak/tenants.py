"""The cluster's users, who keep it busy, and the end of each Job's pod whose work is done."""

import contextlib
import itertools
import random

from bench.soak import workloads
from bench.soak.jobs import Jobs
from bench.soak.pods import Pods
from berth.sandbox import objects
from berth.sandbox.priorities import create_priority_class
from kube.client import ApiError, Client

PODS = f"/api/v1/namespaces/{workloads.NAMESPACE}/pods"
JOBS = f"/apis/batch/v1/namespaces/{workloads.NAMESPACE}/jobs"
_DEPLOYMENTS = f"/apis/apps/v1/namespaces/{workloads.NAMESPACE}/deployments"

# They ask for about 1,000 W, which is more than the room has above idle.
_UNFINISHED_JOBS = 14
_SECONDS_BETWEEN_SCALINGS = (5, 20)
_IMPORTANT_PRIORITY = 1000


class Tenants:
    def __init__(self, api: Client, pods: Pods, jobs: Jobs, rng: random.Random) -> None:
        self._api = api
        self._pods = pods
        self._jobs = jobs
        self._rng = rng
        self._job_numbers = itertools.count(1)
        self._next_scaling = 0.0

    def move_in(self) -> None:
        self._api.post("/api/v1/namespaces", objects.namespace(workloads.NAMESPACE))
        create_priority_class(self._api, workloads.IMPORTANT, _IMPORTANT_PRIORITY)
        for kind in workloads.DEPLOYMENTS:
            self._api.post(_DEPLOYMENTS, workloads.deployment(kind))

    def ask_for_more(self, now: float) -> None:
        if len(self._jobs.unfinished) < _UNFINISHED_JOBS:
            job = workloads.random_job(next(self._job_numbers), self._rng)
            self._jobs.expect(job["metadata"]["name"])
            self._api.post(JOBS, job)
        if now >= self._next_scaling:
            self._next_scaling = now + self._rng.uniform(*_SECONDS_BETWEEN_SCALINGS)
            name = self._rng.choice(workloads.DEPLOYMENTS).name
            replicas = self._rng.randint(*workloads.REPLICAS)
            self._api.patch(f"{_DEPLOYMENTS}/{name}/scale", {"spec": {"replicas": replicas}})

    def finish_work(self, now: float) -> None:
        for pod in self._pods.running():
            if pod.is_done(now):
                # It may just have been evicted.
                with contextlib.suppress(ApiError):
                    self._api.patch(f"{PODS}/{pod.name}/status", {"status": {"phase": "Succeeded"}})
