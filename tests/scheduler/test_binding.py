"""Binds on the real API server, with replies lost on the way."""

import threading

import pytest

from kube.client import ApiError
from kube.lease import Lease
from scheduler import service
from scheduler.cache.pods import Condition, parse_pending
from scheduler.writes.binding import bind
from scheduler.writes.reporting import Reporter
from tests.support.lab import LEASES


class Lossy:
    """Loses the first POST, or its reply."""

    def __init__(self, client, error, *, arrives):
        self._error = error
        self.get, self._client, self._arrives, self.posts = client.get, client, arrives, 0

    def post(self, *arguments, **options):
        self.posts += 1
        if self.posts > 1 or self._arrives:
            self._client.post(*arguments, **options)
        if self.posts == 1:
            raise self._error


@pytest.mark.parametrize(("arrives", "posts"), [(True, 1), (False, 2)])
@pytest.mark.parametrize(
    "error", [ApiError(0, "no reply"), ApiError(500, "etcdserver: request timed out")]
)
def test_after_a_lost_reply_the_pod_is_read(lab, error, arrives, posts):
    client = Lossy(lab.api, error, arrives=arrives)

    assert bind(client, parse_pending(lab.pod("p")), "n", "{}", may_act=lambda: True)
    assert (lab.get("p")["spec"]["nodeName"], client.posts) == ("n", posts)


def test_a_new_pod_under_the_same_name_is_not_bound(lab):
    old = parse_pending(lab.pod("p"))
    lab.delete("p")
    lab.pod("p")

    assert not bind(lab.api, old, "n", "{}", may_act=lambda: True)
    assert "nodeName" not in lab.get("p")["spec"]


def test_the_lease_is_not_renewed_while_the_loop_is_stuck(lab):
    stopped = threading.Event()

    class StuckLoop:
        last_progress, watches = -float("inf"), ()

        def __init__(self, is_leader):
            self._is_leader = is_leader

        has_ended = property(lambda self: not self._is_leader())
        start = staticmethod(lambda: None)
        stop = staticmethod(lambda _spared: stopped.set())

    lease = Lease(lab.api, namespace="default", name="stuck", identity="me", duration=1)
    scheduler = service.Scheduler(StuckLoop, lease)
    scheduler.start()
    try:
        assert stopped.wait(30)
        assert lab.api.get(f"{LEASES}/stuck")["spec"]["holderIdentity"] == "me"
    finally:
        scheduler.stop()


def test_one_pods_failing_status_holds_up_no_others(lab):
    """As when a webhook is down in one namespace."""

    class Choosy:
        def patch(self, path, *arguments):
            if "/bad/" in path:
                raise ApiError(500, "failed calling webhook")
            lab.api.patch(path, *arguments)

    reporter = Reporter(Choosy(), scheduler_name="s", identity="i", may_act=lambda: True)
    for name in ("bad", "good"):
        reporter.set_status(parse_pending(lab.pod(name)), Condition("Unschedulable", "why"), None)

    assert lab.waiting("good")["message"] == "why"
    reporter.close()
