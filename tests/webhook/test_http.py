"""The real server, sent what the API server never would."""

import contextlib
import http.client
import json
import signal
import socket
from urllib.parse import urlsplit

import pytest

from berth.sandbox import servers
from berth.sandbox.objects import pod
from berth.sandbox.processes import wait_for
from kube.annotations import WORKLOAD_CLASS
from tests.support.lab import log_lines
from tests.support.relay import Relay
from tests.support.reviews import review
from webhook.review import MAX_BODY_BYTES

ECO_POD = pod("p", {WORKLOAD_CLASS: "eco"})
HEAD = b"POST /mutate HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"


def post(lab, server, body, route="mutate", content_type="application/json"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    url, headers = f"{server.url}/{route}?timeout=10s", {"Content-Type": content_type}
    reply = lab.http.request("POST", url, body=body, headers=headers)
    return reply.status, reply.json().get("response") or reply.json()


def connect(lab, server, *, tls=True):
    url = urlsplit(server.url)
    plain = socket.create_connection((url.hostname, url.port), timeout=10)
    return lab.plane.sandbox.tls.wrap_socket(plain, server_hostname=url.hostname) if tls else plain


def read_reply(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply, reply.read()


@pytest.mark.parametrize("route", ["mutate", "validate"])
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        pytest.param(b"", 400, "not JSON", id="empty"),
        pytest.param(b"\xff\xfe<html>", 400, "not JSON", id="binary"),
        pytest.param(b"[" * 200_000, 400, "not JSON", id="deep"),
        pytest.param(b"[]", 400, "a list is not a mapping", id="list"),
        ({"apiVersion": "admission.k8s.io/v1beta1"}, 400, "Use admission.k8s.io/v1"),
        ({"apiVersion": "admission.k8s.io/v1", "request": None}, 400, "request.uid is missing"),
        (review(ECO_POD, uid=7), 400, "request.uid: 7 is not text"),
        (review(ECO_POD, object=None), 200, "request.object is missing"),
        (review(ECO_POD, object="pod"), 200, 'request.object: "pod" is not a mapping'),
        (review(ECO_POD, namespace=None), 200, "request.namespace is missing"),
        (review(ECO_POD, namespace="../nodes/a"), 200, "is not a namespace's name"),
        (review(pod("p", tolerations=[None])), 200, "spec.tolerations[0]: null is not a mapping"),
        (review(pod("p", {"a": ["b"]})), 200, "metadata.annotations.a: a list is not text"),
    ],
)
def test_an_unreadable_review_is_refused_with_the_reason(lab, webhook, route, body, status, words):
    found, response = post(lab, webhook, body, route)

    assert (found, response["allowed"]) == (status, False)
    assert words in response["status"]["message"]
    assert response["uid"] == ("review-1" if status == 200 else "")


def test_another_content_type_is_refused(lab, webhook):
    status, response = post(lab, webhook, review(ECO_POD), content_type="text/plain")

    assert status == 415
    assert "Use application/json" in response["status"]["message"]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("mutate", review({"apiVersion": "v1", "kind": "Secret"})),
        ("mutate", review(ECO_POD, operation="UPDATE")),
        ("validate", review({"apiVersion": "example.com/v1", "kind": "Pod", "spec": 1})),
        ("validate", review(ECO_POD, operation="UPDATE", subResource="status")),
        ("validate", review(ECO_POD, operation="DELETE", object=None)),
    ],
)
def test_another_kind_or_a_subresource_is_let_through(lab, webhook, route, body):
    status, response = post(lab, webhook, body, route)

    assert (status, response["allowed"], "patch" in response) == (200, True, False)
    assert "does not review" in response["warnings"][0]


def test_patch_and_patch_type_come_together_and_only_from_mutate(lab, webhook):
    lab.opt_in()

    def keys(subject, route):
        return set(post(lab, webhook, review(subject, lab.namespace), route)[1])

    assert keys(ECO_POD, "mutate") == {"uid", "allowed", "patch", "patchType"}
    assert keys(pod("p"), "mutate") == keys(ECO_POD, "validate") == {"uid", "allowed"}


def test_an_oversized_body_is_refused_before_it_is_sent(lab, webhook):
    with connect(lab, webhook) as connection:
        connection.sendall(HEAD + b"Content-Length: %d\r\n\r\n" % (MAX_BODY_BYTES + 1))
        reply, body = read_reply(connection)

    assert reply.status == 413
    assert b"limit of 7 MiB" in body


def test_an_endless_chunked_body_is_cut_off_at_the_limit(lab, webhook):
    with connect(lab, webhook) as connection:
        connection.sendall(HEAD + b"Transfer-Encoding: chunked\r\n\r\n")
        connection.sendall(b"%x\r\n" % 2**30 + b" " * (MAX_BODY_BYTES + 1))

        assert read_reply(connection)[0].status == 413


def test_a_body_at_the_limit_is_answered(lab, webhook):
    lab.opt_in()
    body = json.dumps(review(ECO_POD, lab.namespace)).encode().ljust(MAX_BODY_BYTES)

    assert "patch" in post(lab, webhook, body)[1]


def test_stalled_and_lingering_clients_hold_up_no_one(lab, webhook):
    lab.opt_in()
    with contextlib.ExitStack() as stack:
        for _ in range(80):
            stack.enter_context(connect(lab, webhook, tls=False))
            for unfinished in (HEAD, HEAD + b"Content-Length: 100\r\n\r\n{"):
                stack.enter_context(connect(lab, webhook)).sendall(unfinished)
            lingering = stack.enter_context(connect(lab, webhook))
            lingering.sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
            assert read_reply(lingering)[0].status == 200

        assert "patch" in post(lab, webhook, review(ECO_POD, lab.namespace))[1]


def test_defaults_are_never_guessed_while_the_api_server_is_out_of_reach(lab):
    lab.opt_in({WORKLOAD_CLASS: "eco"})
    user = json.loads(lab.plane.kubeconfig.read_text())["users"][0]["user"]
    body = review(pod("p"), lab.namespace)
    with Relay(lab.plane.url) as relay:
        kubeconfig = lab.plane.write_kubeconfig(user, url=relay.url)
        flags = [f"--kubeconfig={kubeconfig}", "--workers=1"]
        server = lab.ready(servers.start_webhook(lab.plane, flags))
        relay.silence()

        assert "patch" in post(lab, server, body)[1], "from the cache"
        lab.opt_in({WORKLOAD_CLASS: "performance"})
        assert "patch" in post(lab, server, review(pod("p"), lab.namespace))[1], "read live"

        relay.cut()
        wait_for(lambda: log_lines(server, "watch interrupted"), "the watch to fail")
        status, reply = post(lab, server, body)

    assert status == 503
    assert "cannot read namespace" in reply["message"]


def test_after_sigterm_it_serves_for_the_delay_and_asks_clients_to_reconnect(lab):
    server = lab.ready(servers.start_webhook(lab.plane, ["--shutdown-delay=3s", "--workers=1"]))

    server.process.send_to_group(signal.SIGTERM)

    def is_draining():
        reply = lab.http.request("GET", f"{server.url}/healthz")
        return reply.status == 200 and reply.headers.get("Connection") == "close"

    wait_for(is_draining, "the drain")
    assert server.process.terminate() == 0
