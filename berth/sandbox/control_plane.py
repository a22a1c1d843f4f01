"""Real etcd and kube-apiserver, and on request kube-scheduler and kube-controller-manager."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from berth.sandbox.core import Sandbox
from berth.sandbox.processes import HOST, Process, free_port
from berth.sandbox.tools import tool
from kube.client import Client
from kube.objects import Json


class ControlPlane:
    def __init__(self, sandbox: Sandbox, *, flags: Sequence[str] = ()) -> None:
        self.sandbox = sandbox
        etcd = tool("etcd")
        api_server = tool("kube-apiserver")
        self.etcd_url = f"http://{HOST}:{free_port()}"
        peer_url = f"http://{HOST}:{free_port()}"
        sandbox.start(
            "etcd",
            [
                etcd,
                "--unsafe-no-fsync",
                f"--data-dir={sandbox.path('etcd')}",
                f"--listen-client-urls={self.etcd_url}",
                f"--advertise-client-urls={self.etcd_url}",
                f"--listen-peer-urls={peer_url}",
                f"--initial-advertise-peer-urls={peer_url}",
                f"--initial-cluster=default={peer_url}",
            ],
            ready_url=f"{self.etcd_url}/health",
        ).wait_ready()

        port = free_port()
        token = secrets.token_hex(16)
        self.url = f"https://{HOST}:{port}"
        tokens = sandbox.write("tokens.csv", f"{token},admin,admin,system:masters\n")
        public_key = sandbox.authority.key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        signing_key = sandbox.write("sa.key", sandbox.authority.key_pem)
        self.api_server = sandbox.start(
            "kube-apiserver",
            [
                api_server,
                *self._serving_flags(port),
                f"--etcd-servers={self.etcd_url}",
                f"--advertise-address={HOST}",
                "--endpoint-reconciler-type=none",
                # The API server dials a webhook's ClusterIP, so the range stays on loopback.
                "--service-cluster-ip-range=127.77.0.0/24",
                "--authorization-mode=RBAC",
                "--allow-privileged",
                f"--token-auth-file={tokens}",
                f"--service-account-key-file={sandbox.write('sa.pub', public_key)}",
                f"--service-account-signing-key-file={signing_key}",
                f"--service-account-issuer={self.url}",
                # No controller makes service accounts here, and no kubelet reports nodes ready.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                *flags,
            ],
            ready_url=f"{self.url}/readyz",
        )
        self.kubeconfig = self.write_kubeconfig({"token": token})
        self.client = Client(str(self.kubeconfig))
        self.api_server.wait_ready()

    def write_kubeconfig(
        self, user: Json, *, url: str | None = None, namespace: str = "default"
    ) -> Path:
        cluster = {"server": url or self.url, "certificate-authority": str(self.sandbox.ca_file)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        return self.sandbox.write("kubeconfig", json.dumps(config))

    def start_kube_scheduler(self, settings: Json) -> Process:
        """`settings` are fields of a KubeSchedulerConfiguration."""
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            **settings,
        }
        file = self.sandbox.write("kube-scheduler.json", json.dumps(config))
        return self._start_component("kube-scheduler", [f"--config={file}"], "readyz")

    def start_controller_manager(self, controllers: Sequence[str]) -> Process:
        flags = [
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            f"--flex-volume-plugin-dir={self.sandbox.path('flex')}",
            "--pvclaimbinder-sync-period=1s",
            "--leader-elect=false",
        ]
        return self._start_component("kube-controller-manager", flags, "healthz")

    def _start_component(self, name: str, flags: list[str], probe: str) -> Process:
        port = free_port()
        command = [tool(name), *self._serving_flags(port), *flags]
        return self.sandbox.start(name, command, ready_url=f"https://{HOST}:{port}/{probe}")

    def _serving_flags(self, port: int) -> list[str]:
        return [
            f"--bind-address={HOST}",
            f"--secure-port={port}",
            f"--tls-cert-file={self.sandbox.cert_file}",
            f"--tls-private-key-file={self.sandbox.key_file}",
        ]
