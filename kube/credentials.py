"""Finding the API server, and the credentials for it."""

import json
import math
import os
import ssl
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from runtime.errors import InputError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    namespace: str = "default"
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    max_age: float = math.inf
    """After this many seconds they are read again. Otherwise only a 401 prompts that."""


def load_credentials(kubeconfig: str | None) -> Credentials:
    """Try `kubeconfig`, then $KUBECONFIG, the pod's service account, and ~/.kube/config."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _from_service_account()
    paths = paths or "~/.kube/config"
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise InputError(f"There is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG.")
    return _from_kubeconfig(paths)


def _from_service_account() -> Credentials:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=_trusting(str(_SERVICE_ACCOUNT / "ca.crt")),
            authorization=f"Bearer {(_SERVICE_ACCOUNT / 'token').read_text().strip()}",
            namespace=(_SERVICE_ACCOUNT / "namespace").read_text().strip(),
            max_age=60.0,
        )
    except OSError as error:
        raise InputError(
            f"The service account in {_SERVICE_ACCOUNT} is unreadable ({error.strerror}). "
            "Set automountServiceAccountToken: true, or pass --kubeconfig."
        ) from error


def _from_kubeconfig(paths: str) -> Credentials:
    """The official client reads it in a process of its own, since importing it costs 20 MB."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-P", "-m", "kube.kubeconfig", paths, scratch]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
        try:
            found = json.loads(output)
            if "error" in found:
                raise ValueError(found["error"])
            tls = _trusting(found.pop("ca_file"))
            if (pair := found.pop("client_pair"))[0]:
                tls.load_cert_chain(*pair)
        except (OSError, ValueError) as error:
            raise InputError(f"The kubeconfig {paths} is unusable: {error}") from error
    if not found.pop("verifies"):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return Credentials(tls=tls, **found)


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 turns this on, and it rejects the CAs of many clusters that kubectl accepts.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
