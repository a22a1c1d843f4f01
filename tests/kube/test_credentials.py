import base64
import json
import select
import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

from kube import credentials
from kube.client import Client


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
    monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", plane.url.rpartition(":")[2])

    client = Client()

    assert (client.namespace, client.get("/api/v1/namespaces/default")["kind"]) == (
        "mine",
        "Namespace",
    )


def test_a_kubeconfigs_proxy_is_used(plane, tmp_path):
    tunnels = []

    def tunnel(listener):
        client, _ = listener.accept()
        tunnels.append(client.recv(4096).split()[1].decode())
        server = socket.create_connection(("127.0.0.1", urlsplit(plane.url).port))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        other = {client: server, server: client}
        with client, server:
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)

    config = json.loads(plane.kubeconfig.read_text())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=tunnel, args=(listener,), daemon=True).start()
        config["clusters"][0]["cluster"]["proxy-url"] = (
            f"http://127.0.0.1:{listener.getsockname()[1]}"
        )
        (tmp_path / "config").write_text(json.dumps(config))
        client = Client(str(tmp_path / "config"))

        assert client.get("/api/v1/namespaces/default")["kind"] == "Namespace"
        client.close()
    assert tunnels == [urlsplit(plane.url).netloc]
