"""`berth ungate`."""

import sys
from collections.abc import Sequence
from http import HTTPStatus

import click

from berth import options
from kube.client import STRATEGIC_PATCH, ApiError, Client, Write
from kube.gate import BUDGET_GATE, REMOVING_THE_GATE, gates_of
from kube.objects import Json, key_of, path_of_pod
from kube.watch import UNBOUND
from runtime.errors import InputError

_MOST_AT_ONCE = 32


@click.command("ungate")
@click.option("-n", "--namespace", type=options.resource_name, help="Default: the kubeconfig's.")
@click.option("-A", "--all-namespaces", is_flag=True, help="In every namespace.")
@options.scheduler_name
@options.kubeconfig
def command(
    *, namespace: str | None, all_namespaces: bool, scheduler_name: str, kubeconfig: str | None
) -> None:
    """Remove Berth's gate from pods, whatever the budgets say."""
    if namespace and all_namespaces:
        raise click.UsageError("Give --namespace or --all-namespaces, and not both.")
    client = Client(kubeconfig)
    scope = "" if all_namespaces else f"/namespaces/{namespace or client.namespace}"
    try:
        pods = list(client.items(f"/api/v1{scope}/pods", UNBOUND))
    except ApiError as error:
        raise InputError(f"cannot list pods: {error}") from error

    gated = [pod for pod in pods if BUDGET_GATE in gates_of(pod["spec"])]
    batches = (gated[at : at + _MOST_AT_ONCE] for at in range(0, len(gated), _MOST_AT_ONCE))
    failures = sum(_ungate(client, batch) for batch in batches)
    if not gated:
        click.echo("No pod has Berth's gate.")
    for pod in pods:
        if pod["spec"].get("schedulerName") == scheduler_name:
            click.echo(
                f"Pod {key_of(pod)} names {scheduler_name}, and only that can bind it. "
                "If Berth is gone, replace the pod."
            )
    sys.exit(1 if failures else 0)


def _ungate(client: Client, pods: Sequence[Json]) -> int:
    """Returns how many could not be."""
    failures = 0
    for at, failure in dict(client.write_all([_removal(pod) for pod in pods])).items():
        is_turned_away = failure and failure.status == HTTPStatus.TOO_MANY_REQUESTS
        error = _failure_alone(client, pods[at]) if is_turned_away else failure
        if error is None:
            click.echo(f"Ungated pod {key_of(pods[at])}.")
        elif error.status != HTTPStatus.NOT_FOUND:
            click.echo(f"Cannot ungate pod {key_of(pods[at])}: {error}", err=True)
            failures += 1
    return failures


def _failure_alone(client: Client, pod: Json) -> ApiError | None:
    """Unlike a wave, a single write waits out API priority and fairness."""
    try:
        client.write(_removal(pod))
    except ApiError as error:
        return error
    return None


def _removal(pod: Json) -> Write:
    patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "spec": REMOVING_THE_GATE}
    return Write(path_of_pod(pod), patch, method="PATCH", content_type=STRATEGIC_PATCH)
