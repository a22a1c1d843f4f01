"""Flags that several commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import is_subdomain
from runtime.durations import parse_duration
from runtime.errors import quote
from runtime.files import read_text
from runtime.logs import configure_logs
from webhook.rules.model import Settings

F = TypeVar("F", bound=Callable[..., Any])

_option = partial(click.option, show_default=True)
FILE = click.Path(path_type=Path)


def _address(text: str) -> tuple[str, int]:
    host, colon, port = text.strip().rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"{quote(text)} is not HOST:PORT; write one like 127.0.0.1:8443")
    return host.strip("[]"), int(port)


def http_url(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        raise ValueError(f"{quote(text)} has no scheme; write one like http://127.0.0.1:8080")
    return text.rstrip("/")


def resource_name(text: str) -> str:
    if not is_subdomain(text):
        raise ValueError(f"{quote(text)} is not a name; use lower-case letters, digits, - and .")
    return text


def listen(default: str) -> Callable[[F], F]:
    text = "The address to serve on. With no host, every one, IPv6 too."
    return _option("--listen", type=_address, default=default, metavar="HOST:PORT", help=text)


def duration(flag: str, default: str, text: str) -> Callable[[F], F]:
    return _option(flag, type=parse_duration, default=default, metavar="DURATION", help=text)


kubeconfig = click.option(
    "--kubeconfig",
    metavar="FILE",
    help="Default: $KUBECONFIG, then the pod's service account, then ~/.kube/config.",
)
scheduler_name = click.option(
    "--scheduler-name",
    type=resource_name,
    default=DEFAULT_SCHEDULER_NAME,
    show_default=True,
    metavar="NAME",
    help="The spec.schedulerName of Berth's pods.",
)
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=lambda _context, _flag, value: configure_logs(verbose=value),
    help="Also log every patch, score and refusal.",
)
table_or_json = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json"]),
    default="table",
    show_default=True,
    help="A table for people, or JSON for programs.",
)
scorer_url = click.option(
    "--scorer-url",
    type=http_url,
    metavar="URL",
    help="Default: the scorer's Service, through the API server.",
)
webhook_config = click.option(
    "--config", type=FILE, metavar="FILE", help="The webhook's config: profiles and grants."
)
scorer_config = click.option(
    "--config",
    type=FILE,
    required=True,
    metavar="FILE",
    help="HappyEdge's KubeSchedulerConfiguration, or just its args.",
)


def read_settings(config: Path | None) -> Settings:
    if config is None:
        return Settings()
    from webhook.config import parse_settings  # The other commands need none of it.

    return parse_settings(read_text(config), str(config))
