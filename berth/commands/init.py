"""`berth init`."""

import sys

import click

from berth import options
from berth.init.choice import best_of
from berth.init.exporters import TO_INSTALL
from berth.init.survey import Survey
from berth.init.writing import Draft, as_config, as_values
from kube.client import ApiError, Client
from runtime.errors import InputError, quote
from scoring.config.amounts import amount_of
from scoring.config.connection import checked_url
from scoring.config.schema import Args
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import QueryError
from scoring.model.arrays import LARGEST
from scoring.model.fleet import Fleet, Node


def _watts(text: str) -> float:
    amount = amount_of(text)
    if amount.unit not in ("", "W") or not 0 < amount.number <= LARGEST:
        raise ValueError(f"{quote(text)} is no power; write one like 900W or 60kW")
    return amount.number


@click.command("init")
@click.option(
    "--prometheus-url",
    type=checked_url,
    required=True,
    metavar="URL",
    help="Where to look for exporters.",
)
@click.option("--budget", type=_watts, metavar="POWER", help="What all nodes may draw, like 900W.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["config", "values"]),
    default="config",
    help="The scorer's config, or Helm values.",
)
@options.kubeconfig
def command(prometheus_url: str, budget: float | None, output: str, kubeconfig: str | None) -> None:
    """Find the power and heat exporters in Prometheus, and print a config for them."""
    fleet = _fleet(kubeconfig)
    prometheus = Prometheus(Args.model_validate({"prometheusURL": prometheus_url}))
    survey = Survey(prometheus.query, fleet or Fleet([]))
    try:
        sources = survey.power_sources()
        heat = survey.heat()
    except QueryError as error:
        raise InputError(f"{error}. Check --prometheus-url, or port-forward to it.") from error

    chosen = best_of(sources)
    if not chosen:
        click.echo(f"berth: Prometheus has no power meter that Berth knows. {TO_INSTALL}", err=True)
        if budget or heat is None:
            sys.exit(1)
    draft = Draft(
        url=prometheus_url,
        watts=budget,
        chosen=chosen,
        passed_over=[each for each in sources if each not in chosen],
        heat=heat,
        nodes=set(fleet.index) if fleet else None,
    )
    text = as_values(draft) if output == "values" else as_config(draft)
    sys.stdout.buffer.write(text.encode())


def _fleet(kubeconfig: str | None) -> Fleet | None:
    try:
        return Fleet(map(Node.parse, Client(kubeconfig).items("/api/v1/nodes")))
    except (ApiError, InputError) as error:
        click.echo(f"berth: warning: the cluster's nodes cannot be listed: {error}", err=True)
        return None
