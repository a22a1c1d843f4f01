"""`berth webhook`."""

import os
import shutil
import tempfile
from pathlib import Path

import click

from berth import options
from certs.serving import CertificateFiles
from kube.client import Client


@click.command("webhook")
@options.listen("127.0.0.1:8443")
@click.option("--tls-cert-file", type=options.FILE, required=True, help="Reloaded on change.")
@click.option("--tls-key-file", type=options.FILE, required=True, help="The certificate's key.")
@options.webhook_config
@click.option("--workers", type=click.IntRange(1, 64), default=2, show_default=True)
@options.duration("--shutdown-delay", "0s", "How long to go on serving after SIGTERM.")
@options.kubeconfig
@options.verbose
def command(
    listen: tuple[str, int],
    tls_cert_file: Path,
    tls_key_file: Path,
    config: Path | None,
    workers: int,
    shutdown_delay: float,
    kubeconfig: str | None,
) -> None:
    """Serve the admission webhook."""
    settings = options.read_settings(config)
    tls = CertificateFiles(tls_cert_file, tls_key_file)
    client = Client(kubeconfig)
    # Workers add up their counters through files. The library reads this when it is imported.
    counters = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="berth-metrics-")
    from berth.serving import Service, serve
    from webhook.app import create_webhook_app
    from webhook.namespaces import Namespaces

    def start() -> Service:
        namespaces = Namespaces(client)
        namespaces.watch.start()
        return Service(create_webhook_app(settings, namespaces), namespaces.watch.stop, inline=True)

    master = os.getpid()
    try:
        serve(start, listen, workers=workers, tls=tls, shutdown_delay=shutdown_delay)
    finally:
        if os.getpid() == master:  # Forked workers leave through here too.
            shutil.rmtree(counters, ignore_errors=True)
