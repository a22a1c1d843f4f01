"""Findings on what the scheduler would do now. Its own engine decides, and nothing is written."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator

from berth.check.findings import LEVEL_WIDTH, MOST_LISTED, Finding, listed
from kube.client import Client
from kube.objects import key_of
from kube.watch import NOT_ENDED
from scheduler.cache.pods import parse_pod
from scheduler.cache.sources import DISRUPTION_BUDGETS, JOBS, PODS, SOURCES, read_into
from scheduler.commands import Bind, PodWrite, Release
from scheduler.engine import Engine
from scheduler.shedding.actions import Plan
from scheduler.shedding.shedder import Preview
from scheduler.shedding.wording import of_overload
from scoring.model.publication import Publication


def engine_for(client: Client, scheduler_name: str) -> Engine:
    engine = Engine(scheduler_name, time.monotonic)
    read_into(engine.cluster, client, (*SOURCES, DISRUPTION_BUDGETS, JOBS))
    for pod in client.items(PODS, NOT_ENDED):
        engine.pods.on_pod(key_of(pod), parse_pod(pod, scheduler_name), client.clock_offset)
    engine.shedder.clock_offset = client.clock_offset
    return engine


def rehearse(engine: Engine, publication: Publication, now: float) -> Iterator[Finding]:
    previews = list(itertools.islice(engine.shedder.preview(publication, now), MOST_LISTED))
    yield from filter(None, map(_of_shedding, previews))
    if not previews:
        yield Finding("ok", "now", "Nothing is over, so no pod would be throttled or evicted.")
    yield from _of_pending_pods(engine, publication)


def _of_shedding(preview: Preview) -> Finding | None:
    overload, action, offer = preview
    verb = action.rung.name.lower()
    words = action.words_for(offer, is_allowed=False)
    if not words:
        return None
    victims = sorted(each.pod.key for each in offer.victims) if isinstance(offer, Plan) else []
    if victims and overload.on_breach < action.rung:
        words += f" This config has onBreach: {overload.on_breach.name.lower()}, so it would not."
    lines = [f"{'':{LEVEL_WIDTH}} To {verb}, {listed(victims, 'pod')}."] if victims else []
    return Finding("note", f"now, {of_overload(overload)}", words, lines)


def _of_pending_pods(engine: Engine, publication: Publication) -> Iterator[Finding]:
    admitted = _place_all(engine, publication)
    by_message = defaultdict(list)
    for key, queued in engine.pods.pending.items():
        if queued.wait and queued.wait.on_snapshot:
            by_message[queued.wait.condition.message].append(key)
    if admitted:
        yield Finding("ok", "now", f"It would admit {listed(sorted(admitted), 'pod')}.")
    for message, keys in list(by_message.items())[:MOST_LISTED]:
        yield Finding("note", "now", f"It would hold {listed(sorted(keys), 'pod')}. {message}")
    if not by_message:
        yield Finding("ok", "now", "It would hold none of the pods that wait for Berth.")


def _place_all(engine: Engine, publication: Publication) -> list[str]:
    """A cycle ends after so many writes, so each is taken as made, and another cycle runs."""
    admitted: list[str] = []
    while True:
        engine.catch_up()
        writes = [each for each in engine.schedule(publication) if isinstance(each, PodWrite)]
        if not writes:
            return admitted
        for write in writes:
            engine.pods.on_written(write.pod, None)
        admitted += [each.pod.key for each in writes if isinstance(each, Bind | Release)]
