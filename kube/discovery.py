"""Finding the API server, and the credentials for it."""

import os
import tempfile
from functools import partial
from pathlib import Path

from kube.credentials import Credentials
from runtime.errors import InputError
from runtime.memory import call_in_a_child

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def load_credentials(kubeconfig: str | None, *, in_a_child: bool = False) -> Credentials:
    """Try `kubeconfig`, then $KUBECONFIG, the pod's service account, and ~/.kube/config.

    The official loader takes 11 MB, which `in_a_child` gives back. That forks, so it is only for a
    process that has no threads yet.
    """
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _from_service_account()
    paths = paths or "~/.kube/config"
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise InputError(f"There is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG.")
    if not in_a_child:
        return _from_kubeconfig(paths)
    return call_in_a_child(partial(_from_kubeconfig, paths))


def _from_kubeconfig(paths: str) -> Credentials:
    from kube.kubeconfig import read_kubeconfig

    try:
        with tempfile.TemporaryDirectory() as scratch:
            return read_kubeconfig(paths, scratch)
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
