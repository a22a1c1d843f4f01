"""Evictions on the real API server, by a leader whose term ends in the middle of them."""

import queue
from types import SimpleNamespace

import pytest

from scheduler.cache.pods import parse_pod
from scheduler.commands import Evict, Shed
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
