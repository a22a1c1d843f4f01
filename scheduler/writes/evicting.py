"""Relief's writes: its memory, on a Lease of its own, and then the evictions."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from kube.client import ApiError, Client
from kube.objects import Json, annotations_of
from runtime.logs import logger
from scheduler.cache.pods import Pod
from scheduler.shedding.eviction import Eviction
from scheduler.shedding.overloads import Key
from scheduler.shedding.shedder import Shedder
from scheduler.writes.binding import may_yet_land
from scheduler.writes.reporting import Reporter

_log = logger("relief")

_MEMORY = "berth.dev/relief"
_CHECK_SECONDS = 10.0
_NO_RIGHTS = "the scheduler may not create pods/eviction. Set the chart's scheduler.eviction: true."


class Journal:
    """A write fails if another leader has written since the last read."""

    def __init__(self, client: Client, namespace: str, scheduler_name: str) -> None:
        self._client, self._name = client, f"{scheduler_name}-relief"
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._version: str | None = None

    def read(self) -> str:
        try:
            lease = self._client.get(f"{self._leases}/{self._name}", timeout=2)
        except ApiError as error:
            if error.status != 404:
                raise
            self._version = None
            return ""
        self._version = lease["metadata"]["resourceVersion"]
        return annotations_of(lease).get(_MEMORY, "")

    def write(self, text: str) -> None:
        metadata = {"name": self._name, "resourceVersion": self._version}
        lease: Json = {"metadata": {**metadata, "annotations": {_MEMORY: text}}}
        path = f"{self._leases}/{self._name}" if self._version else self._leases
        stored = self._client.request("PUT" if self._version else "POST", path, lease, timeout=5)
        self._version = stored["metadata"]["resourceVersion"]


class Evictor:
    """Evictions go out in turn, on one thread. `post` hands a call back to the engine's."""

    def __init__(
        self,
        client: Client,
        journal: Journal,
        reporter: Reporter,
        *,
        post: Callable[..., None],
        may_act: Callable[[], bool],
    ) -> None:
        self._client, self._journal, self._reporter = client, journal, reporter
        self._post, self._may_act = post, may_act
        self.thread = ThreadPoolExecutor(1, "evictor")
        self._next_check, self._is_read = 0.0, False

    def prepare(self, shedder: Shedder) -> None:
        """Read what the last leader did, and check the rights now and then."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CHECK_SECONDS
        try:
            if not self._is_read:
                shedder.recall(self._journal.read())
                self._is_read = True
            shedder.obstacle = (
                None if self._client.may("create", "pods", "eviction") else _NO_RIGHTS
            )
        except ApiError as error:
            shedder.obstacle = f"{error}."

    def breached(self, node: str, key: Key, note: str) -> None:
        self._reporter.breached(node, key.metric, key.name, note)

    def commit(self, shedder: Shedder, checkpoint: str, evictions: Sequence[Eviction]) -> None:
        self.thread.submit(self._commit, shedder, checkpoint, evictions)

    def _commit(self, shedder: Shedder, checkpoint: str, evictions: Sequence[Eviction]) -> None:
        try:
            if self._may_act():
                self._journal.write(checkpoint)
            refusals = [self._carry_out(each) for each in evictions]
        except Exception as error:
            self._post(self._give_up, shedder, f"its record cannot be written: {error}.")
            refusals = ["it could not be recorded"] * len(evictions)
        outcomes = list(zip(evictions, refusals, strict=True))
        self._post(shedder.on_committed, outcomes, time.monotonic())

    def _give_up(self, shedder: Shedder, obstacle: str) -> None:
        _log.warning("relief is paused", reason=obstacle)
        shedder.obstacle, self._is_read = obstacle, False
        self._next_check = time.monotonic() + _CHECK_SECONDS

    def _carry_out(self, eviction: Eviction) -> str | None:
        pod = eviction.victim.pod
        if refusal := _evict(self._client, pod, self._may_act):
            _log.info("eviction refused", pod=pod.key, reason=refusal)
        else:
            _log.info("evicted", pod=pod.key, node=pod.node, detail=eviction.note)
            self._reporter.evicted(pod, eviction.note)
        return refusal


def _evict(client: Client, pod: Pod, may_act: Callable[[], bool]) -> str | None:
    """Why it was refused. One that may yet take effect counts as made."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    if not may_act():
        return "this replica has stopped leading"
    try:
        client.request("POST", f"{pod.path}/eviction", eviction, timeout=10, retries=0)
    except ApiError as error:
        if error.status == 429 or not may_yet_land(error):
            return f"the API server refused: {str(error)[:120].rstrip('.')}"
    return None
