"""Undoing all that shedding has left on pods and Jobs, where no scheduler is there to do it."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from kube.annotations import SUSPENDED
from kube.client import ApiError, Client, Write
from kube.jobs import JOBS, path_of_job, suspending
from kube.objects import Json, annotations_of, dig, key_of, path_of_pod
from kube.resizing import is_guaranteed
from kube.throttled import Record, is_limited, record_of, restoring, size_of, sizes_of
from kube.throttling_writes import removing_the_record, resizing
from kube.watch import NOT_ENDED

# Kubelets have this long, in all, to show the limits as lifted.
_LIFT_SECONDS = 20.0
_POLL_SECONDS = 0.2
_MOST_TRIES = 10


class Outcome(NamedTuple):
    subject: str
    failure: str | None


def restore_pods(client: Client, scheduler_name: str) -> Iterator[Outcome]:
    found = ((pod, record_of(pod)) for pod in client.items("/api/v1/pods", NOT_ENDED))
    own = [(pod, record) for pod, record in found if record and record.scheduler == scheduler_name]
    failures = [
        _step_back(client, pod) if is_limited(sizes_of(pod), record) else None
        for pod, record in own
    ]
    deadline = time.monotonic() + _LIFT_SECONDS
    for (pod, record), failure in zip(own, failures, strict=True):
        yield Outcome(f"pod {key_of(pod)}", failure or _finish(client, pod, record, deadline))


def resume_jobs(client: Client) -> Iterator[Outcome]:
    for job in client.items(JOBS):
        if SUSPENDED in annotations_of(job):
            metadata = job["metadata"]
            path = path_of_job(metadata["namespace"], metadata["name"])
            failure = _failure_of(client, suspending(path, metadata["uid"], why=None))
            yield Outcome(f"job {key_of(job)}", failure)


def _finish(client: Client, pod: Json, record: Record, deadline: float) -> str | None:
    try:
        current = client.get(path_of_pod(pod))
        while _runs_limited(current, record) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            current = client.get(path_of_pod(pod))
    except ApiError as error:
        return _words_for(error)
    latest = record_of(current)
    if latest is None or is_limited(sizes_of(current), latest):
        return None  # A scheduler is at work on it after all.
    removal = removing_the_record(path_of_pod(pod), pod["metadata"]["uid"])
    return _step_back(client, current) or _failure_of(client, removal)


def _step_back(client: Client, pod: Json) -> str | None:
    """Make its next resize on the way back, if any. Returns why that failed."""
    try:
        for _ in range(_MOST_TRIES):
            if _try_to_step_back(client, pod):
                return None
            pod = client.get(path_of_pod(pod))
    except ApiError as error:
        return _words_for(error)
    return "it keeps changing. Run this again."


def _try_to_step_back(client: Client, pod: Json) -> bool:
    """False if the pod has changed since it was read."""
    record = record_of(pod)
    sizes = record and restoring(sizes_of(pod), record, is_guaranteed=is_guaranteed(pod))
    if not sizes:
        return True
    try:
        client.write(resizing(path_of_pod(pod), sizes, version=pod["metadata"]["resourceVersion"]))
    except ApiError as error:
        if error.status == HTTPStatus.CONFLICT:
            return False
        raise
    return True


def _runs_limited(pod: Json, record: Record) -> bool:
    statuses = dig(pod, "status", "containerStatuses") or ()
    return is_limited(sizes_of(pod) | {each["name"]: size_of(each) for each in statuses}, record)


def _failure_of(client: Client, write: Write) -> str | None:
    try:
        client.write(write)
    except ApiError as error:
        return _words_for(error)
    return None


def _words_for(error: ApiError) -> str | None:
    return None if error.status == HTTPStatus.NOT_FOUND else str(error)
