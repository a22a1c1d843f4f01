"""`berth check`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import click

from berth import options, terminal
from berth.chart import parse_config_or_values
from berth.check.budgets import fails_open
from berth.check.diagnosis import diagnose, stage_findings
from berth.check.findings import LEVEL_WIDTH, Finding, counted
from berth.check.readings import syntax_findings
from berth.check.rehearsal import engine_for
from kube.client import ApiError, Client
from runtime.errors import InputError
from runtime.files import read_text
from scoring.config.loading import WrittenConfig
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import QueryError
from scoring.model.fleet import Node

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


@click.command("check")
@click.option(
    "-f",
    "--config",
    type=options.FILE,
    required=True,
    metavar="FILE",
    help="The scorer's config, or the chart's values.",
)
@click.option(
    "--prometheus-url",
    type=options.http_url,
    metavar="URL",
    help="Query this in place of the config's URL, such as a port-forward.",
)
@click.option("--offline", is_flag=True, help="Read only the file: no cluster, no Prometheus.")
@options.kubeconfig
def command(
    config: Path, prometheus_url: str | None, offline: bool, kubeconfig: str | None
) -> None:
    """Check a config against Prometheus and the cluster, and say what it would do now."""
    parsed, scheduler_name = parse_config_or_values(read_text(config), str(config))
    if prometheus_url:
        args = parsed.args.model_copy(update={"prometheus_url": prometheus_url})
        parsed = parsed._replace(args=args)
    problems = 0
    findings = _findings(parsed, scheduler_name, kubeconfig, is_offline=offline)
    for level, subject, text, lines in findings:
        terminal.say(f"{level:{LEVEL_WIDTH}} {subject}", style=_STYLES[level])
        terminal.say([f"{'':{LEVEL_WIDTH}} {text}", *lines])
        if level == "problem":
            problems += 1
    terminal.heading(f"{counted(problems, 'problem')}." if problems else "No problems.")
    sys.exit(1 if problems else 0)


def _findings(
    config: WrittenConfig, scheduler_name: str, kubeconfig: str | None, *, is_offline: bool
) -> Iterator[Finding]:
    yield Finding("ok", "config", "It is valid.")
    if is_offline:
        yield from stage_findings(config)
        for name, budget in config.args.cluster_metrics.items():
            notes = fails_open(config.args, budget)
            yield from (Finding("note", f"clusterMetrics.{name}", text) for text in notes)
        yield from syntax_findings(config.args)
        yield Finding("note", "queries", "None was run, so their series' names are not checked.")
        return
    nodes: list[Node] = []
    try:
        client = Client(kubeconfig)
        nodes = [Node.parse(node) for node in client.items("/api/v1/nodes")]
    except (ApiError, InputError) as error:
        yield Finding("problem", "cluster", f"Its nodes cannot be listed: {error}")
    prometheus = Prometheus(config.args)
    try:
        prometheus.probe()
    except QueryError as error:
        remedy = "From outside the cluster, port-forward it and pass --prometheus-url."
        yield Finding("problem", "prometheusURL", f"{error}. {remedy}")
        return
    engine = None
    try:
        engine = engine_for(client, scheduler_name) if nodes else None
    except ApiError as error:
        yield Finding("note", "now", f"What it would do to pods is not known: {error}")
    results = prometheus.refresh(config.args.polled_queries(), {})
    yield from diagnose(config, results, nodes, engine, time.monotonic())
