"""`berth webhook`."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click

from berth import options
from certs.startup import TlsFlags, prepare_tls
from kube.client import Client

_NAME: dict[str, Any] = {"type": options.resource_name, "metavar": "NAME", "show_default": True}


@click.command("webhook")
@options.listen("127.0.0.1:8443")
@options.webhook_config
@click.option("--tls-cert-file", type=options.FILE, help="Default: a self-managed certificate.")
@click.option("--tls-key-file", type=options.FILE, help="The certificate's key.")
@click.option("--tls-ca-file", type=options.FILE, help="The certificate's CA, to publish.")
@click.option("--tls-secret", default="berth-webhook-tls", help="Holds self-managed ones.", **_NAME)
@click.option("--service", default="berth-webhook", help="The Service in front.", **_NAME)
@click.option(
    "--registration",
    help="The webhook configurations whose caBundle must verify the certificate. "
    "Default: berth if it is self-managed, and otherwise none.",
    **_NAME,
)
@options.duration("--certificate-lifetime", "8760h", "Of a self-managed certificate.")
@options.duration("--ca-lifetime", "87600h", "Of a self-managed CA.")
@click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=2,
    show_default=True,
    help="How many processes serve reviews.",
)
@options.duration("--shutdown-delay", "0s", "How long to go on serving after SIGTERM.")
@options.kubeconfig
@options.verbose
def command(
    listen: tuple[str, int],
    config: Path | None,
    workers: int,
    shutdown_delay: float,
    kubeconfig: str | None,
    **tls_flags: Any,
) -> None:
    """Serve the admission webhook."""
    settings = options.read_settings(config)
    master = os.getpid()
    scratch = tempfile.mkdtemp(prefix="berth-")
    # Workers add up their counters through files. The library reads this when it is imported.
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
    try:
        from runtime.serving import Service, serve
        from webhook.app import Reviews, create_webhook_app
        from webhook.namespaces import Namespaces

        flags = TlsFlags(**tls_flags)
        connect = functools.cache(lambda: Client(kubeconfig, is_of_a_server=True))
        tls = prepare_tls(flags, connect)
        # All that needs no thread is built before the fork, so that the workers share it.
        namespaces = Namespaces(connect())
        reviews = Reviews(settings, namespaces)
        app = create_webhook_app(reviews, tls.not_ready)

        def start() -> Service:
            namespaces.watch.start()
            tls.start_keeping()
            return Service(app, namespaces.watch.stop, reviews.at_once)

        serve(
            start,
            listen,
            workers=workers,
            tls=tls.served.gunicorn_settings(),
            shutdown_delay=shutdown_delay,
        )
    finally:
        if os.getpid() == master:  # Forked workers leave through here too.
            shutil.rmtree(scratch, ignore_errors=True)
