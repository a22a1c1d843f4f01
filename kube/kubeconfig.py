"""Reading a kubeconfig with the official client."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

from kubernetes.client import Configuration
from kubernetes.config import exec_provider, kube_config

from kube.credentials import Credentials
from kube.objects import Json


def read_kubeconfig(paths: str, scratch: str) -> Credentials:
    """The loader writes inline certificates into `scratch`."""
    merged = kube_config.KubeConfigMerger(paths).config
    found = Configuration()
    found.proxy = None
    loader = kube_config.KubeConfigLoader(merged, config_base_path=None, temp_file_path=scratch)
    loader.load_and_set(found)
    context = loader.current_context["context"]
    entry = merged["users"].get_with_name(context.get("user"), safe=True)
    user = (entry and entry.safe_get("user")) or {}
    headers = tuple(_headers(found.api_key.get("BearerToken", "").strip(), user))
    if "exec" in user and not (found.api_key or found.cert_file):
        raise ValueError("its exec plugin gave no credentials; run the plugin to see why")
    if not all(map(str.isprintable, headers)):
        raise ValueError("a token or a name holds a control character; remove it")
    return Credentials(
        server=found.host,
        headers=headers,
        namespace=context.get("namespace") or "default",
        ca=_contents(found.ssl_ca_cert),
        certificate=_contents(found.cert_file),
        key=_contents(found.key_file),
        verifies=found.verify_ssl,
        tls_server_name=found.tls_server_name,
        proxy=found.proxy,
    )


def _contents(path: str | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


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
