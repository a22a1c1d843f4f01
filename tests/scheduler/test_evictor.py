"""Evictions on the real API server that are cut off in the middle."""

import queue
from types import SimpleNamespace

import pytest

from kube.client import NO_REPLY, ApiError
from kube.jobs import is_tracked, tracking
from scheduler.cache.pods import parse_pod
from scheduler.commands import Evict, Shed
from scheduler.writes.evicting import evict
from scheduler.writes.evictor import Evictor
from scheduler.writes.journal import Journal
from scheduler.writes.reporting import Reporter
from scoring.model.account import AccountKey

NAMES = ("first", "second")


def is_going(lab, name):
    return "deletionTimestamp" in lab.get(name)["metadata"]


def shed(lab, units, *, may_act):
    """Evicts a pod for each unit, and ends the term as the loop does. Gives each one's refusal."""
    answers = queue.SimpleQueue()
    client = lab.api.fenced(may_act)
    reporter = Reporter(client, scheduler_name="s", identity="i", may_act=may_act)
    evictor = Evictor(
        client,
        SimpleNamespace(on_written=lambda refusals, _at: answers.put(refusals)),
        Journal(client, "default", "s"),
        reporter,
        post=lambda call, *arguments: call(*arguments),
        may_act=may_act,
    )
    cause = AccountKey(metric="power", name="", is_site=True)
    evictions = tuple(
        Evict(pod=parse_pod(lab.get(name), "s"), cause=cause, note="why", unit=unit)
        for name, unit in zip(NAMES, units, strict=True)
    )
    evictor.write(Shed(checkpoint="{}", evictions=evictions))
    refusals = answers.get(timeout=60)
    evictor.close()
    reporter.close()
    return refusals


@pytest.mark.parametrize("units", [("one", "another"), ("gang", "gang")])
def test_an_eviction_that_was_sent_is_told_of_though_the_term_has_ended_since(lab, units):
    for name in NAMES:
        lab.start(lab.pod(name, nodeName="n"))

    refusals = shed(lab, units, may_act=lambda: not is_going(lab, "first"))

    assert [is_going(lab, name) for name in NAMES] == [True, False]
    assert [refusal is None for refusal in refusals] == [True, False]
    events = lab.api.items(lab.path("events"))
    assert [(it["reason"], it["involvedObject"]["name"]) for it in events] == [("Evicted", "first")]


def test_a_pod_that_stays_is_put_back_on_its_jobs_books_though_a_reply_is_lost(lab):
    lab.start(lab.pod("p", nodeName="n"))
    stored = lab.get("p")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u", "controller": True}
    stored["metadata"]["ownerReferences"] = [owner]
    pod = parse_pod(stored, "s")
    lab.api.write(tracking(pod.path, pod.uid, is_on=True))

    def write_with_no_reply(write):
        lab.api.write(write)
        raise ApiError(NO_REPLY, "timed out")

    client = SimpleNamespace(get=lab.api.get, request=lab.api.request, write=write_with_no_reply)

    assert evict(client, pod) is not None
    assert (is_tracked(lab.get("p")), is_going(lab, "p")) == (True, False)
    lab.api.write(tracking(pod.path, pod.uid, is_on=False))
