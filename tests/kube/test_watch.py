"""Watches on the real API server, through faults."""

import contextlib
import json
import subprocess

import pytest
from structlog.testing import CapturingLogger

from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.processes import wait_for
from berth.sandbox.tools import tool
from kube.client import ApiError, Client
from kube.watch import Watch
from tests.support.lab import Lab
from tests.support.relay import relayed

NODES = "/api/v1/nodes"


@contextlib.contextmanager
def watching(client, parse=dict, **options):
    seen = set()
    watch = Watch(
        client,
        NODES,
        parse=parse,
        on_change=lambda key, value: (seen.add if value else seen.remove)(key),
        **options,
    )
    watch.start()
    try:
        wait_for(lambda: watch.is_current, "the watch")
        yield lambda *names: wait_for(lambda: seen == set(names), f"exactly {names}")
    finally:
        watch.stop()


def test_a_silent_connection_is_replaced(lab):
    with relayed(lab) as (relay, client), watching(client, watch_seconds=1) as sees:
        relay.silence()
        lab.node("a")

        assert sees("a")


def test_after_a_410_in_the_stream_it_lists_again_and_infers_deletions(metrics, monkeypatch):
    monkeypatch.setattr("kube.watch._log", log := CapturingLogger())
    with Sandbox() as sandbox:
        lab = Lab(ControlPlane(sandbox, flags=["--watch-cache=false"]), metrics)
        lab.node("old")
        with relayed(lab) as (relay, client), watching(client) as sees:
            relay.cut()
            lab.api.request("DELETE", f"{NODES}/old")
            lab.node("new")
            version = lab.node("newer")["metadata"]["resourceVersion"]
            etcdctl = tool("etcd").with_name("etcdctl")
            subprocess.run(
                [etcdctl, f"--endpoints={lab.plane.etcd_url}", "compact", version], check=True
            )
            relay.is_down = False

            assert sees("new", "newer")
    assert any("too old" in call.kwargs["error"] for call in log.calls)


class Refusing:
    """Refuses the first calls, as the API server does only under real overload or compaction."""

    def __init__(self, client, errors):
        self._client, self.errors = client, errors

    def __getattr__(self, name):
        if self.errors:
            raise self.errors.pop()
        return getattr(self._client, name)


@pytest.mark.parametrize("status", [410, 429, 500])
def test_a_refused_list_or_watch_is_tried_again(lab, status):
    client = Refusing(lab.api, [ApiError(status, "refused")])
    with watching(client, watch_seconds=1) as sees:
        client.errors.append(ApiError(status, "refused", retry_after=1))
        wait_for(lambda: not client.errors, "the refusal")
        lab.node("a")

        assert sees("a")


def test_a_rotated_token_is_picked_up(lab, tmp_path):
    token = tmp_path / "token"
    token.write_text("expired")
    client = Client(str(lab.plane.write_kubeconfig({"tokenFile": str(token)})))
    with pytest.raises(ApiError, match="Unauthorized"):
        client.get(NODES)

    token.write_text(
        json.loads(lab.plane.kubeconfig.read_text())["users"][0]["user"]["token"] + "\n"
    )

    lab.node("a")
    with watching(client) as sees:
        assert sees("a")


def test_an_unreadable_object_is_skipped(lab):
    with watching(lab.api, parse=lambda node: node["metadata"]["labels"]["readable"]) as sees:
        lab.node("a")
        lab.node("b", {"readable": "yes"})

        assert sees("b")


def test_a_watch_that_opens_and_then_fails_each_time_counts_as_failing(lab):
    """The real server gives no such error on request."""

    class Failing:
        pages = lab.api.pages

        def stream(self, _path, _query, on_events, **_):
            on_events([])
            on_events([{"type": "ERROR", "object": {"code": 500}}])

    watch = Watch(Failing(), NODES, dict, lambda *_: None)
    watch.start()

    assert wait_for(lambda: watch.failing_for > 0.5, "the faults to add up")
    watch.stop()
