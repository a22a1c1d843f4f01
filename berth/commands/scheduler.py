"""`berth scheduler`."""

import math
import socket
import uuid
from functools import partial

import click

from berth import options
from kube.client import Client
from kube.lease import Lease
from scheduler.scorer_client import ScorerClient


@click.command("scheduler")
@options.listen("127.0.0.1:8081")
@click.option(
    "--scorer-url",
    type=options.http_url,
    default="http://127.0.0.1:8080",
    show_default=True,
    metavar="URL",
    help="The scorer beside this scheduler.",
)
@options.scheduler_name
@click.option(
    "--leader-elect/--no-leader-elect",
    default=True,
    show_default=True,
    help="Bind only while holding a Lease named after the scheduler.",
)
@click.option(
    "--lease-namespace",
    type=options.resource_name,
    metavar="NAME",
    help="Default: the namespace of the service account or context.",
)
@options.duration("--lease-duration", "15s", "How long a standby waits for a silent leader.")
@click.option(
    "--preemption/--no-preemption",
    default=True,
    show_default=True,
    help="Delete pods of lower priority to make room, as kube-scheduler does.",
)
@click.option(
    "--shadow", is_flag=True, help="Write nothing, and count where Berth would differ from others."
)
@options.kubeconfig
@options.verbose
def command(
    listen: tuple[str, int],
    scorer_url: str,
    scheduler_name: str,
    leader_elect: bool,
    lease_namespace: str | None,
    lease_duration: float,
    preemption: bool,
    shadow: bool,
    kubeconfig: str | None,
) -> None:
    """Bind pods to the best node that Kubernetes' rules allow."""
    from runtime.serving import Service, serve
    from runtime.web import create_app
    from scheduler.loop import Loop
    from scheduler.service import Scheduler
    from scheduler.shadow import Shadow

    if not 1 <= lease_duration <= 3600:
        raise click.BadParameter("use between 1s and 1h", param_hint="--lease-duration")
    client = Client(kubeconfig, is_of_a_server=True)

    def start() -> Service:
        identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        namespace = lease_namespace or client.namespace
        lease = Lease(client, namespace, scheduler_name, identity, math.ceil(lease_duration))
        scorer = ScorerClient(scorer_url)
        new_loop = partial(
            Loop,
            client,
            scorer,
            scheduler_name=scheduler_name,
            identity=identity,
            namespace=namespace,
            preempts=preemption,
        )
        if shadow:
            scheduler = Scheduler(partial(Shadow, client, scorer), None, scorer)
        else:
            scheduler = Scheduler(new_loop, lease if leader_elect else None, scorer)
        scheduler.start()
        app = create_app(__name__, not_ready=scheduler.unhealthy, unhealthy=scheduler.unhealthy)
        return Service(app, scheduler.stop)

    serve(start, listen)
