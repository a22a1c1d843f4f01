"""Binds on the real API server, with replies lost on the way."""

import functools
import json
import queue
import threading

import pytest

from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.client import ApiError, Client
from kube.lease import Lease
from scheduler import service
from scheduler.cache.pods import Condition, parse_pending
from scheduler.commands import Bind, Decision, SetStatus
from scheduler.loop import Loop
from scheduler.scorer_client import ScorerClient
from scheduler.writes.binder import Binder
from scheduler.writes.reporting import Reporter
from tests.support.lab import LEASES


def bind(client, *pods, may_act=lambda: True):
    """Binds them to n, and gives each one's failure."""
    ended = queue.SimpleQueue()
    reporter = Reporter(client, scheduler_name="s", identity="i", may_act=lambda: False)
    binder = Binder(
        client,
        reporter,
        is_pending=lambda _: True,
        on_written=lambda pod, failure: ended.put((pod.uid, failure)),
        may_act=may_act,
    )
    for pod in map(parse_pending, pods):
        binder.write(Bind(pod=pod, node="n", decision=Decision({}, {})))
    failures = dict(ended.get(timeout=60) for _ in pods)
    binder.close()
    reporter.close()
    return [failures[pod["metadata"]["uid"]] for pod in pods]


class Lossy:
    """Loses the first POST, or its reply."""

    def __init__(self, client, error, *, arrives):
        self._error = error
        self.get, self._client, self._arrives, self.posts = client.get, client, arrives, 0
        self.fenced = client.fenced

    def write_all(self, writes):
        self.posts += len(writes)
        outcomes = list(self._client.write_all(writes)) if self.posts > 1 or self._arrives else []
        if self.posts == 1 and not isinstance(self._error, ApiError):
            raise self._error
        return [(0, self._error)] if self.posts == 1 else outcomes


@pytest.mark.parametrize(("arrives", "posts"), [(True, 1), (False, 2)])
@pytest.mark.parametrize(
    "error",
    [ApiError(0, "no reply"), ApiError(500, "etcdserver: request timed out"), MemoryError()],
)
def test_after_a_lost_reply_the_pod_is_read(lab, error, arrives, posts):
    client = Lossy(lab.api, error, arrives=arrives)

    assert bind(client, lab.pod("p")) == [None]
    assert (lab.get("p")["spec"]["nodeName"], client.posts) == ("n", posts)


def test_a_lost_bind_is_not_repeated_once_the_term_is_over(lab):
    client = Lossy(lab.api, ApiError(0, "no reply"), arrives=False)

    bind(client, lab.pod("p"), may_act=lambda: not client.posts)

    assert ("nodeName" in lab.get("p")["spec"], client.posts) == (False, 1)


def test_a_new_pod_under_the_same_name_is_not_bound(lab):
    old = lab.pod("p")
    lab.delete("p")
    lab.pod("p")

    assert bind(lab.api, old) == [None]
    assert "nodeName" not in lab.get("p")["spec"]


def test_a_refused_bind_fails_alone(lab):
    gate = {"schedulingGates": [{"name": "example.com/gate"}]}
    pods = [lab.pod(f"p{number}", **gate if number == 5 else {}) for number in range(10)]

    failures = bind(lab.api, *pods)

    assert "Binding rejected" in failures.pop(5)
    assert failures == [None] * 9
    assert [n for n in range(10) if "nodeName" not in lab.get(f"p{n}")["spec"]] == [5]


@pytest.fixture
def rotated(lab, tmp_path):
    """A client whose token has been replaced since it was read."""
    (token := tmp_path / "token").write_text("expired")
    client = Client(str(lab.plane.write_kubeconfig({"tokenFile": str(token)})))
    token.write_text(json.loads(lab.plane.kubeconfig.read_text())["users"][0]["user"]["token"])
    return client


def test_a_rotated_token_fails_no_bind(lab, rotated):
    assert bind(rotated, lab.pod("a"), lab.pod("b")) == [None, None]
    assert [lab.get(name)["spec"]["nodeName"] for name in "ab"] == ["n", "n"]


def test_a_bind_that_is_refused_with_401_whatever_the_token_fails(lab):
    """As by an admission webhook, while the pod can still be read."""
    stranger = Client(str(lab.plane.write_kubeconfig({"token": "unknown"})))
    stranger.get = lab.api.get

    assert bind(stranger, lab.pod("p")) == ["Binding rejected: Unauthorized"]


def test_a_rotated_token_repeats_no_bind_once_the_term_is_over(lab, rotated):
    is_leader = iter([True, True])  # When the wave is gathered, and at the first try.
    may_act = functools.partial(next, is_leader, False)

    bind(rotated.fenced(may_act), lab.pod("p"), may_act=may_act)

    assert "nodeName" not in lab.get("p")["spec"]


def test_a_rotated_token_loses_no_event(lab, rotated):
    reporter = Reporter(rotated, scheduler_name="s", identity="i", may_act=lambda: True)
    pod = parse_pending(lab.pod("p"))

    reporter.scheduled(pod, "n")

    query = {"fieldSelector": f"involvedObject.uid={pod.uid}"}
    events = wait_for(lambda: list(lab.api.items("/api/v1/events", query)), "the event")
    assert [event["reason"] for event in events] == ["Scheduled"]
    reporter.close()


def test_the_lease_is_not_renewed_while_the_loop_is_stuck(lab):
    stopped = threading.Event()

    class StuckLoop:
        last_progress, watches, statement = -float("inf"), (), None

        def __init__(self, is_leader):
            self._is_leader = is_leader

        has_ended = property(lambda self: not self._is_leader())
        start = staticmethod(lambda: None)
        stop = staticmethod(lambda _spared: stopped.set())

    lease = Lease(lab.api, namespace="default", name="stuck", identity="me", duration=1)
    scheduler = service.Scheduler(StuckLoop, lease, scorer=None)
    scheduler.start()
    try:
        assert stopped.wait(30)
        assert lab.api.get(f"{LEASES}/stuck")["spec"]["holderIdentity"] == "me"
    finally:
        scheduler.stop()


def test_one_pods_failing_status_holds_up_no_others(lab):
    """As when a webhook is down in one namespace."""

    class Choosy:
        fenced = lab.api.fenced

        def write_all(self, writes):
            for at, write in enumerate(writes):
                if "/bad/" in write.path:
                    yield at, ApiError(500, "failed calling webhook")
                else:
                    yield at, next(lab.api.write_all([write]))[1]

    reporter = Reporter(Choosy(), scheduler_name="s", identity="i", may_act=lambda: True)
    for name in ("bad", "good"):
        pod, why = parse_pending(lab.pod(name)), Condition("Unschedulable", "why")
        reporter.write(SetStatus(pod=pod, condition=why, nominated_node=None))

    assert lab.waiting("good")["message"] == "why"
    reporter.close()


def test_a_note_that_is_refused_does_not_cost_the_lease(lab):
    lease = Lease(lab.api, namespace="default", name="noted", identity="me", duration=15)

    lease.acquire_or_renew(note="x" * 300_000)

    assert lease.is_held


def test_a_writer_that_fails_on_one_bind_loses_no_pod(lab, monkeypatch):
    """As when no thread can be started."""
    faults, write = iter([RuntimeError("can't start new thread")]), Binder.write

    def flaky(binder, command):
        if fault := next(faults, None):
            raise fault
        write(binder, command)

    monkeypatch.setattr(Binder, "write", flaky)
    lab.node("n")
    names = [lab.pod(name)["metadata"]["name"] for name in "abc"]
    loop = Loop(
        lab.api,
        ScorerClient(lab.scorer().url),
        scheduler_name=DEFAULT_SCHEDULER_NAME,
        identity="me",
        namespace="default",
        preempts=False,
        is_leader=lambda: True,
    )
    loop.start()
    try:
        assert [lab.node_of(name) for name in names] == ["n"] * 3
    finally:
        loop.stop()
