"""Finding the API server, and the credentials for it."""

import os
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from kube.errors import InputError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str | None = field(repr=False)
    namespace: str = "default"
    tls_server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)


def load_credentials(kubeconfig: str | None) -> Credentials:
    """Try `kubeconfig`, then $KUBECONFIG, the pod's service account, and ~/.kube/config."""
    paths = kubeconfig or os.environ.get("KUBECONFIG")
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _from_service_account()
    paths = paths or "~/.kube/config"
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise InputError(f"There is no kubeconfig at {paths}. Pass --kubeconfig or set KUBECONFIG.")
    try:
        return _from_kubeconfig(paths)
    except Exception as error:  # The loader raises whatever a malformed file trips.
        reason = str(error).partition("\n")[0]  # Later lines can quote a token.
        raise InputError(f"The kubeconfig {paths} is unusable: {reason}") from error


def _from_service_account() -> Credentials:
    # Read here because importing the official client would cost every pod about 20 MB.
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=_trusting(str(_SERVICE_ACCOUNT / "ca.crt")),
            authorization=f"Bearer {(_SERVICE_ACCOUNT / 'token').read_text().strip()}",
            namespace=(_SERVICE_ACCOUNT / "namespace").read_text().strip(),
        )
    except OSError as error:
        raise InputError(
            f"The service account in {_SERVICE_ACCOUNT} is unreadable ({error.strerror}). "
            "Set automountServiceAccountToken: true, or pass --kubeconfig."
        ) from error


def _from_kubeconfig(paths: str) -> Credentials:
    from kubernetes import client, config

    settings = client.Configuration()
    settings.proxy = None  # Only a proxy that the kubeconfig names.
    with tempfile.TemporaryDirectory() as scratch:
        config.load_kube_config(
            paths, client_configuration=settings, persist_config=False, temp_file_path=scratch
        )
        tls = _trusting(settings.ssl_ca_cert)
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    _, context = config.list_kube_config_contexts(paths)
    return Credentials(
        server=settings.host,
        tls=tls,
        authorization=settings.api_key.get("BearerToken", "").strip() or None,
        namespace=context["context"].get("namespace") or "default",
        tls_server_name=settings.tls_server_name,
        proxy=settings.proxy,
    )


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=ca_file)
    # Python 3.13 turns this on, and it rejects the CAs of many clusters that kubectl accepts.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return tls
