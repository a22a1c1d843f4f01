"""`berth scorer`."""

from pathlib import Path

import click
import prometheus_client

from berth import options
from kube.client import Client
from runtime.files import read_text
from runtime.logs import logger
from scoring.config.loading import parse_config
from scoring.config.schema import Args
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import QueryError

_log = logger("scorer")


@click.command("scorer")
@options.listen("127.0.0.1:8080")
@options.scorer_config
@options.scheduler_name
@options.kubeconfig
@options.verbose
def command(
    listen: tuple[str, int], config: Path, scheduler_name: str, kubeconfig: str | None
) -> None:
    """Rank nodes by Prometheus metrics."""
    from runtime.serving import Service, serve
    from scoring.server.app import create_scorer_app
    from scoring.server.gauges import ScorerGauges
    from scoring.server.service import Scorer

    text = read_text(config)
    args = parse_config(text, str(config)).args
    client = Client(kubeconfig, is_of_a_server=True)
    _probe(args)

    def start() -> Service:
        scorer = Scorer(client, config, text, scheduler_name=scheduler_name)
        prometheus_client.REGISTRY.register(ScorerGauges(scorer))
        scorer.start()
        return Service(create_scorer_app(scorer), scorer.stop)

    # One worker, because the ledger of pods in flight must be in one place.
    serve(start, listen)


def _probe(args: Args) -> None:
    try:
        Prometheus(args).probe()
    except QueryError as error:
        holds = [args.holds_without(source) for _, source in args.sources()]
        if any(holds or [args.on_outage == "hold"]):
            raise click.ClickException(
                f"Prometheus is unreachable: {error}. "
                "Correct prometheusURL, or set onOutage: schedule to start without it."
            ) from error
        _log.warning("starting without Prometheus", error=str(error))
