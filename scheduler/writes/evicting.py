"""Stopping pods through the API server, so that no Job counts them as failed, or as done.

Each function returns why it was refused. A write that may yet take effect counts as made.
"""

import contextlib
from collections.abc import Iterator, Sequence
from http import HTTPStatus

from kube.client import ApiError, Client
from kube.jobs import is_tracked, path_of_job, suspending, tracking
from kube.objects import has_ended
from scheduler.cache.jobs import Job
from scheduler.cache.pods import Pod
from scheduler.writes.binding import may_yet_land

_EVICTION_SECONDS = 10.0
_LONGEST_QUOTE = 120
# The pod is gone, or another has its name. A request that is sent twice ends so too.
_GONE = (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


def evict(client: Client, pod: Pod) -> str | None:
    """A Job's pod is first taken off its Job's books, or that would back off for minutes."""
    if not pod.is_a_jobs:
        return _ask(client, pod)
    if refusal := _ask(client, pod, is_dry_run=True):
        return refusal
    try:
        current = client.get(pod.path)
    except ApiError as error:
        return _unless_gone(error)
    if has_ended(current) or not is_tracked(current):
        return _ask(client, pod)

    try:
        client.write(tracking(pod.path, pod.uid, is_on=False))
        refusal = _ask(client, pod)
    except ApiError as error:  # The write may have landed all the same.
        refusal = _unless_gone(error)
    if refusal:
        # Failing this, the Job runs that pod's work once more.
        with contextlib.suppress(ApiError):
            client.write(tracking(pod.path, pod.uid, is_on=True))
    return refusal


def evict_all(client: Client, pods: Sequence[Pod]) -> Iterator[str | None]:
    """Only if each could be. Once one has gone, a refusal of another stops none.

    Yields each pod's refusal as soon as that is known.
    """
    first, *others = pods
    refusal = _first_refusal(client, others) or evict(client, first)
    yield refusal
    for pod in others:
        yield refusal or evict(client, pod)


def suspend(client: Client, job: Job, pods: Sequence[Pod], note: str) -> str | None:
    """Only if each of its pods could be evicted, since its controller will not ask."""
    if refusal := _first_refusal(client, pods):
        return refusal
    try:
        client.write(suspending(path_of_job(job.namespace, job.name), job.uid, why=note))
    except ApiError as error:
        return _refusal(error)
    return None


def words_for_refusal(error: ApiError) -> str:
    return f"the API server refused: {str(error)[:_LONGEST_QUOTE].rstrip('.')}"


def _unless_gone(error: ApiError) -> str | None:
    return None if error.status == HTTPStatus.NOT_FOUND else words_for_refusal(error)


def _first_refusal(client: Client, pods: Sequence[Pod]) -> str | None:
    return next(filter(None, (_ask(client, pod, is_dry_run=True) for pod in pods)), None)


def _ask(client: Client, pod: Pod, *, is_dry_run: bool = False) -> str | None:
    options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if is_dry_run else []}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": options,
    }
    path = f"{pod.path}/eviction"
    try:
        client.request("POST", path, eviction, timeout=_EVICTION_SECONDS, retries=0)
    except ApiError as error:
        if error.status in _GONE:
            return None
        return words_for_refusal(error) if is_dry_run else _refusal(error)
    return None


def _refusal(error: ApiError) -> str | None:
    is_sure = error.status == HTTPStatus.TOO_MANY_REQUESTS or not may_yet_land(error)
    return words_for_refusal(error) if is_sure else None
