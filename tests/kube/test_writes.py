"""Writes sent together to the real API server."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.sandbox import objects
from berth.sandbox.processes import wait_for
from kube.client import MERGE_PATCH, ApiError, Client, Write
from tests.support.relay import Http1Proxy, relayed

NODES = "/api/v1/nodes"
REVIEW = Write("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})


def statuses(client, writes):
    failures = dict(client.write_all(writes))
    return [failures[at] and failures[at].status for at in range(len(writes))]


def test_each_write_gets_its_own_outcome(lab):
    lab.node("old")
    label = {"metadata": {"labels": {"a": "b"}}}
    writes = [
        Write(NODES, objects.node("old")),
        Write(f"{NODES}/old", label, "PATCH", MERGE_PATCH),
        Write(f"{NODES}/absent", label, "PATCH", MERGE_PATCH),
        Write(NODES, objects.node("new")),
    ]

    assert statuses(lab.api, writes) == [409, None, 404, None]
    assert statuses(lab.api, writes[::-1]) == [409, 404, None, 409]
    assert lab.api.get(f"{NODES}/old")["metadata"]["labels"]["a"] == "b"


def test_a_slow_request_holds_up_no_other(lab):
    slow = Write(f"{NODES}?watch=true&timeoutSeconds=120", {}, "GET")

    outcomes = lab.api.write_all([slow, REVIEW, REVIEW])

    assert dict([next(outcomes), next(outcomes)]) == {1: None, 2: None}


def test_they_share_one_connection_which_is_replaced_once_it_breaks(lab):
    with relayed(lab) as (relay, client):
        for _ in range(2):
            assert statuses(client, [REVIEW] * 64) == [None] * 64
        assert relay.connections == 1

        relay.cut()
        assert statuses(client, [REVIEW] * 64) == [0] * 64

        relay.is_down = False
        assert statuses(client, [REVIEW] * 64) == [None] * 64


def test_writes_that_wait_for_one_connection_give_up_with_it(plane):
    """Taking turns to connect, one could be sent long after its sender had lost the Lease."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        client = Client(str(plane.write_kubeconfig({"token": "t"}, url=url)))
        started = time.monotonic()

        waits = [time.monotonic() - started for _ in client.write_all([REVIEW] * 8)]

    assert max(waits) < 3 * min(waits)


@pytest.fixture
def proxied(lab):
    """A proxy that speaks only HTTP/1.1, and a client behind it that writes while `term` lasts."""
    term = ["not over"]
    with Http1Proxy(lab.plane) as proxy:
        client = Client(str(lab.plane.write_kubeconfig(lab.user, url=proxy.url)))
        yield proxy, client.fenced(lambda: bool(term)), term


def test_behind_an_http1_proxy_a_wave_stops_where_the_term_ends(lab, proxied):
    proxy, client, term = proxied
    proxy.shakes_hands.set()
    writes = [Write(NODES, objects.node(f"n{number}")) for number in range(16)]

    with ThreadPoolExecutor(1) as pool:
        wave = pool.submit(statuses, client, writes)
        wait_for(lambda: proxy.requests, "the first write")
        term.clear()
        proxy.is_open.set()

    assert wave.result() == [None] + [0] * 15
    assert (proxy.requests, len(list(lab.api.items(NODES)))) == (1, 1)


def test_a_lone_write_that_is_still_connecting_when_the_term_ends_is_not_sent(lab, proxied):
    proxy, client, term = proxied
    proxy.is_open.set()

    with ThreadPoolExecutor(1) as pool:
        write = pool.submit(client.post, NODES, objects.node("late"))
        wait_for(lambda: proxy.connections, "a connection")
        term.clear()
        proxy.shakes_hands.set()

    assert isinstance(write.exception(), ApiError)
    assert list(client.items(NODES)) == [], "it can still read"
