"""`python -m kube.kubeconfig PATHS SCRATCH` prints the current context's credentials as JSON."""

import json
import os
import signal
import sys

from kube.objects import Json


def read(paths: str, scratch: str) -> Json:
    """Certificates that the file holds inline are written into `scratch`."""
    from kubernetes import client, config  # Slow, so only once signals are dealt with.

    settings = client.Configuration()
    settings.proxy = None  # Only a proxy that the kubeconfig names.
    config.load_kube_config(
        paths, client_configuration=settings, persist_config=False, temp_file_path=scratch
    )
    _, context = config.list_kube_config_contexts(paths)
    return {
        "server": settings.host,
        "authorization": settings.api_key.get("BearerToken", "").strip() or None,
        "namespace": context["context"].get("namespace") or "default",
        "tls_server_name": settings.tls_server_name,
        "proxy": settings.proxy,
        "ca_file": settings.ssl_ca_cert,
        "client_pair": [settings.cert_file, settings.key_file],
        "verifies": settings.verify_ssl,
    }


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGPIPE):  # The parent reports, if it is still there.
        signal.signal(number, signal.SIG_DFL)
    try:
        found = read(*sys.argv[1:])
    except Exception as error:  # The loader raises whatever a malformed file trips.
        found = {"error": str(error).partition("\n")[0]}  # Later lines can quote a token.
    print(json.dumps(found), flush=True)
    os._exit(0)  # A normal exit would have the loader delete the files that it wrote.
