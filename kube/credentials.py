"""Finding the API server, and the credentials for it."""

import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from kubernetes.client import Configuration
from kubernetes.config import exec_provider, kube_config

from kube.objects import Json
from runtime.errors import InputError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, repr=False)
class Credentials:
    server: str
    headers: tuple[str, ...]
    namespace: str
    ca: bytes | None
    certificate: bytes | None = None
    key: bytes | None = None
    verifies: bool = True
    tls_server_name: str | None = None
    proxy: str | None = None
    max_age: float = math.inf
    """After this many seconds they are read again. Otherwise only a refusal prompts that."""


def load_credentials(kubeconfig: str | None) -> Credentials:
    """Try `kubeconfig`, then $KUBECONFIG, the pod's service account, and ~/.kube/config."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _from_service_account()
    paths = paths or "~/.kube/config"
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise InputError(f"There is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG.")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _from_kubeconfig(paths, scratch)
    except Exception as error:  # The loader raises whatever a malformed file trips.
        problem = str(error).partition("\n")[0]  # Later lines can quote a token.
        raise InputError(f"The kubeconfig {paths} is unusable: {problem}") from None


def _from_service_account() -> Credentials:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            headers=(f"Authorization: Bearer {(_SERVICE_ACCOUNT / 'token').read_text().strip()}",),
            namespace=(_SERVICE_ACCOUNT / "namespace").read_text().strip(),
            ca=(_SERVICE_ACCOUNT / "ca.crt").read_bytes(),
            max_age=60.0,
        )
    except OSError as error:
        raise InputError(
            f"The service account in {_SERVICE_ACCOUNT} is unreadable ({error.strerror}). "
            "Set automountServiceAccountToken: true, or pass --kubeconfig."
        ) from error


def _from_kubeconfig(paths: str, scratch: str) -> Credentials:
    """The loader writes inline certificates into `scratch`."""
    merged, found = kube_config.KubeConfigMerger(paths).config, Configuration()
    found.proxy = None
    loader = kube_config.KubeConfigLoader(merged, config_base_path=None, temp_file_path=scratch)
    loader.load_and_set(found)
    context = loader.current_context["context"]
    entry = merged["users"].get_with_name(context.get("user"), safe=True)
    user = (entry and entry.safe_get("user")) or {}
    headers = tuple(_headers(found.api_key.get("BearerToken", "").strip(), user))
    if not all(map(str.isprintable, headers)):
        raise ValueError("a token or a name holds a control character; remove it")
    ca, certificate, key = (
        path and Path(path).read_bytes()
        for path in (found.ssl_ca_cert, found.cert_file, found.key_file)
    )
    namespace = context.get("namespace") or "default"
    connection = (found.verify_ssl, found.tls_server_name, found.proxy)
    return Credentials(found.host, headers, namespace, ca, certificate, key, *connection)


def _headers(authorization: str, user: Json) -> Iterator[str]:
    """The loader knows nothing of `as`."""
    wanted = {
        "Authorization": [authorization],
        "Impersonate-User": [user.get("as")],
        "Impersonate-Uid": [user.get("as-uid")],
        "Impersonate-Group": user.get("as-groups") or (),
    }
    for name, values in (user.get("as-user-extra") or {}).items():
        wanted[f"Impersonate-Extra-{quote(name, safe='')}"] = values
    return (f"{name}: {value}" for name, values in wanted.items() for value in values if value)


class _Plugin(subprocess.Popen[str]):
    """The loader would hide an exec plugin's login prompt whenever stdout is not a terminal."""

    def __init__(self, command: list[str], **options: Any) -> None:
        del options["stderr"]
        super().__init__(command, **options)

    def communicate(self, *_: Any, **__: Any) -> tuple[str, str]:
        return super().communicate()[0], ""


exec_provider.subprocess = SimpleNamespace(Popen=_Plugin, PIPE=subprocess.PIPE)
