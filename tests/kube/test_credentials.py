import base64
import contextlib
import json
import select
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from certs.issuing import issue_authority
from kube import discovery
from kube.client import ApiError, Client, Write

NAMESPACE = "/api/v1/namespaces/default"


def token_of(plane):
    return json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]


def test_a_kubeconfig_with_inline_certificates_from_the_environment(plane, tmp_path, monkeypatch):
    def inline(path):
        return base64.b64encode(Path(path).read_bytes()).decode()

    config, sandbox = json.loads(plane.kubeconfig.read_text()), plane.sandbox
    cluster = config["clusters"][0]["cluster"]
    cluster["certificate-authority-data"] = inline(cluster.pop("certificate-authority"))
    pair = {
        "client-certificate-data": inline(sandbox.cert_file),
        "client-key-data": inline(sandbox.key_file),
    }
    config["users"][0]["user"] |= pair
    (tmp_path / "config").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'missing'}:{tmp_path / 'config'}")

    assert Client().get("/api/v1/namespaces/default")["kind"] == "Namespace"


def test_a_pods_service_account(plane, tmp_path, monkeypatch):
    files = {
        "token": token_of(plane),
        "namespace": "mine",
        "ca.crt": plane.sandbox.ca_file.read_text(),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(discovery, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])

    client = Client()

    assert (client.namespace, client.get("/api/v1/namespaces/default")["kind"]) == (
        "mine",
        "Namespace",
    )


def kubeconfig(plane, path, user=None, **cluster):
    config = json.loads(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= cluster
    config["users"][0]["user"] = user or config["users"][0]["user"]
    path.write_text(json.dumps(config))
    return str(path)


def greet_http(client):
    request = client.recv(4096).decode()
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return request


def greet_socks(client):
    assert client.recv(99)[0] == 5
    client.sendall(b"\x05\x00")
    request = client.recv(99)
    client.sendall(b"\x05\x00\x00\x01" + bytes(6))
    return request[5:-2].decode(), int.from_bytes(request[-2:])


def through_proxy(plane, tmp_path, url, greet, tls=None, **cluster):
    """Read and write through a proxy. Returns what `greet` learnt, the same from both."""
    greetings = []

    def tunnel(listener):
        client, _ = listener.accept()
        client = tls.wrap_socket(client, server_side=True) if tls else client
        greetings.append(greet(client))
        server = socket.create_connection(("127.0.0.1", urlsplit(plane.url).port))
        other = {client: server, server: client}
        with client, server, contextlib.suppress(OSError):
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(2):
            threading.Thread(target=tunnel, args=(listener,), daemon=True).start()
        cluster["proxy-url"] = f"{url}:{listener.getsockname()[1]}"
        client = Client(kubeconfig(plane, tmp_path / "config", **cluster))

        assert client.get(NAMESPACE)["kind"] == "Namespace"
        writes = [Write("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})] * 3
        assert dict(client.write_all(writes)) == {0: None, 1: None, 2: None}
        client.close()
    assert greetings[0] == greetings[1]
    return greetings[:1]


def test_a_kubeconfigs_proxy_is_used(plane, tmp_path):
    requests = through_proxy(plane, tmp_path, "http://127.0.0.1", greet_http)

    assert [request.split()[1] for request in requests] == [urlsplit(plane.url).netloc]


def test_an_https_proxy_gets_its_password_inside_tls(plane, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(plane.sandbox.cert_file, plane.sandbox.key_file)

    [request] = through_proxy(plane, tmp_path, "https://me:p%40ss@127.0.0.1", greet_http, tls)

    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in request


def test_a_socks_proxy_is_spoken_to_in_socks_and_resolves_the_name(plane, tmp_path):
    cluster = {"server": "https://localhost:6443", "tls-server-name": "127.0.0.1"}

    targets = through_proxy(plane, tmp_path, "socks5://127.0.0.1", greet_socks, **cluster)

    assert targets == [("localhost", 6443)]


def test_the_environments_proxy_is_not_used(plane, monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")

    assert Client(str(plane.kubeconfig)).get(NAMESPACE)["kind"] == "Namespace"


def test_as_is_honoured(plane, tmp_path):
    user = {"token": token_of(plane), "as": "ada", "as-groups": ["a", "b"], "as-uid": "7"}
    user["as-user-extra"] = {"example.com/team": ["edge"]}
    client = Client(kubeconfig(plane, tmp_path / "config", user))

    review = client.post("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})

    assert review["status"]["userInfo"] == {
        "username": "ada",
        "uid": "7",
        "groups": ["a", "b", "system:authenticated"],
        "extra": {"example.com/team": ["edge"]},
    }


def test_a_plugins_prompt_is_shown_and_one_expiry_runs_it_once(plane, tmp_path, capfd):
    def issue(token):
        credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}
        (tmp_path / "issued").write_text(json.dumps(credential))

    version = "client.authentication.k8s.io/v1"
    script = f"echo Please log in >&2; cat {tmp_path / 'issued'}"
    plugin = {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    issue("expired")
    client = Client(kubeconfig(plane, tmp_path / "config", {"exec": plugin}))
    assert capfd.readouterr().err == "Please log in\n"
    (tmp_path / "issued").unlink()
    with pytest.raises(
        ApiError, match="Unauthorized"
    ):  # A failed login does not make it anonymous.
        client.get(NAMESPACE)
    capfd.readouterr()
    issue(token_of(plane))

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(client.get, [NAMESPACE] * 8))

    assert {reply["kind"] for reply in replies} == {"Namespace"}
    assert capfd.readouterr().err == "Please log in\n"


def test_a_rotated_cluster_ca_is_used(plane, tmp_path):
    ca = tmp_path / "ca.crt"
    old = issue_authority(now=datetime.now(UTC), lifetime=timedelta(days=1))
    ca.write_bytes(old.certificate_pem)
    client = Client(kubeconfig(plane, tmp_path / "config", **{"certificate-authority": str(ca)}))
    with pytest.raises(ApiError, match="certificate"):
        client.get(NAMESPACE)

    ca.write_bytes(plane.sandbox.ca_file.read_bytes())

    assert client.get(NAMESPACE)["kind"] == "Namespace"


def test_a_429_is_tried_again_unless_the_caller_cannot_wait(plane, tmp_path):
    """The real server gives one only under real overload."""
    statuses = [200, 429, 429, 429]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(statuses.pop())
            self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        client = Client(kubeconfig(plane, tmp_path / "config", server=url))
        for impatient in ({"retries": 0}, {"timeout": 0.5}):
            with pytest.raises(ApiError) as caught:
                client.request("POST", "/", {}, **impatient)
            assert (caught.value.status, caught.value.retry_after) == (429, 1)

        assert (client.post("/", {}), statuses) == ({}, [])
        server.shutdown()
