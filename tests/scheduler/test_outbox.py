"""The end of a term, while a write is on the wire. No real API server can be held at that point."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from kube.client import Write
from scheduler.writes.outbox import Outbox

EVENT = Write("/events", {})


def outbox_with_a_write_under_way(may_answer, answered):
    is_sent = threading.Event()

    def write_all(writes):
        is_sent.set()
        may_answer.wait(30)
        answered.extend(writes)
        return [(0, None)]

    outbox = Outbox(SimpleNamespace(write_all=write_all), lambda: True, threads=1, gap=0)
    outbox.put("key", EVENT)
    assert is_sent.wait(30)
    outbox.close()
    return outbox


def test_a_flush_waits_for_a_write_that_is_under_way():
    may_answer = threading.Event()
    answered = []
    outbox = outbox_with_a_write_under_way(may_answer, answered)

    def flush():
        outbox.flush(within=30)
        return list(answered)

    with ThreadPoolExecutor(1) as pool:
        answered_by_its_end = pool.submit(flush)
        # A flush that has no time gives up, while the other goes on waiting.
        outbox.flush(within=0.05)
        assert answered == []
        may_answer.set()

    assert answered_by_its_end.result() == [EVENT]
