"""`berth mutate`."""

import gc
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from berth import options
from berth.manifests.editor import edited_text, to_yaml
from berth.manifests.mutating import Skipped, mutate_in_place, namespace_of, workloads_in
from berth.manifests.reading import Manifest, describe, read_manifests
from kube.objects import NAME_RULE, is_label_key
from runtime.errors import InputError, one_line, quote
from webhook.rules.model import Namespace, Settings

_EXIT_CODES = {"warning": 0, "denied": 1, "error": 2}


def _annotation(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{quote(text)} has no '='; write KEY=VALUE")
    if not is_label_key(key.strip()):
        raise ValueError(f"{quote(key)} is not a key; after a domain and '/', use {NAME_RULE}")
    return key.strip(), value


@click.command("mutate")
@click.option(
    "-f",
    "--filename",
    "sources",
    multiple=True,
    required=True,
    metavar="FILE|DIR|-",
    help="YAML or JSON to read. Repeatable.",
)
@click.option(
    "-o",
    "--output",
    type=click.Choice(["yaml", "json"]),
    default="yaml",
    show_default=True,
    help="The format to print.",
)
@click.option(
    "--annotation",
    "annotations",
    type=_annotation,
    multiple=True,
    metavar="KEY=VALUE",
    help="Set on each pod or template that lacks it. Repeatable.",
)
@click.option(
    "--custom-workloads", is_flag=True, help="Also write into the pod templates of other kinds."
)
@options.webhook_config
def command(
    sources: tuple[str, ...],
    output: str,
    annotations: tuple[tuple[str, str], ...],
    custom_workloads: bool,
    config: Path | None,
) -> None:
    """Apply the webhook's rules to manifests, with no cluster.

    If any object is denied (exit code 1) or unreadable (2), nothing is printed to stdout.
    """
    settings = options.read_settings(config)
    gc.disable()  # Nothing is freed before the end, and looking for it takes half the time.
    manifests = read_manifests(sources)
    exit_code = 0
    for where, severity, message in _mutate_all(
        manifests, settings, dict(annotations), with_custom=custom_workloads
    ):
        _tell(where, severity, message)
        exit_code = max(exit_code, _EXIT_CODES[severity])
    if exit_code:
        sys.exit(exit_code)
    text = _as_json(manifests) if output == "json" else _as_yaml(manifests)
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))


def _tell(where: str, severity: str, message: str) -> None:
    click.echo(one_line(f"{where}: {severity}: {message}"), err=True)


def _mutate_all(
    manifests: list[Manifest],
    settings: Settings,
    annotations: Mapping[str, str],
    *,
    with_custom: bool,
) -> Iterator[tuple[str, str, str]]:
    for manifest in manifests:
        yield from ((manifest.where, "warning", warning) for warning in manifest.warnings())
    found = [(manifest, obj) for manifest in manifests for obj in manifest.objects()]
    if not found:
        yield "berth", "warning", "the input holds no objects"
    namespaces: dict[str, Namespace] = {}
    # Namespaces go first, since their defaults and pins apply wherever they stand in the input.
    for manifest, obj in sorted(found, key=lambda each: each[1]["kind"] != "Namespace"):
        where = f"{manifest.where}: {describe(obj)}"
        try:
            namespace = namespace_of(obj)
            if namespace and namespace.mode:
                namespaces[namespace.name] = namespace
                continue
            for each in workloads_in(obj, with_custom=with_custom):
                if isinstance(each, Skipped):
                    yield where, "warning", each.why
                    continue
                verdict = mutate_in_place(each, settings, namespaces, annotations)
                yield from ((where, "denied", denial) for denial in verdict.denials)
                yield from ((where, "warning", warning) for warning in verdict.warnings)
        except InputError as error:
            yield where, "error", str(error)


def _as_json(manifests: list[Manifest]) -> str:
    values = [manifest.value for manifest in manifests if manifest.value is not None]
    items = [obj for manifest in manifests for obj in manifest.objects()]
    result = values[0] if len(values) == 1 else {"apiVersion": "v1", "kind": "List", "items": items}
    return json.dumps(result, indent=2, ensure_ascii=False) + "\n"


def _as_yaml(manifests: list[Manifest]) -> str:
    return "---\n".join(text for text in map(_yaml_text, manifests) if text.strip())


def _yaml_text(manifest: Manifest) -> str:
    document = manifest.document
    text = document.text if manifest.value is None else edited_text(document, manifest.value)
    if text is None:
        if document.root is not None:
            note = "this document could not be edited in place, so its comments are left out"
            _tell(manifest.where, "warning", note)
        text = to_yaml(manifest.value)
    return text if text.endswith("\n") else f"{text}\n"
