"""Finding the objects in manifest files, and applying admission to them with no cluster."""

import json
import sys
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jsonpatch

from berth.manifests.custom import loose_containers_in, templates_in
from berth.manifests.leftovers import leftovers
from kube.annotations import spellings_of
from kube.objects import Json, annotations_of, dig
from runtime.errors import InputError, format_path, nearest, quote
from runtime.files import read_stream, read_text
from runtime.shape import check_shape
from runtime.yaml_reader import Aliased, Document, parse_documents
from webhook.rules.admission import Context
from webhook.rules.model import AUDIT, Namespace, Settings, Verdict
from webhook.rules.patch import Patch
from webhook.rules.shape import NAMESPACE
from webhook.rules.workloads import Workload, kinds_in, pod_path

_SUFFIXES = (".yaml", ".yml", ".json")
# Stricter than for keys, since a custom kind may well resemble a built-in one.
_LIKENESS_OF_A_MISSPELT_KIND = 0.85


class Skipped(NamedTuple):
    """A part of an object that makes pods, and that admission leaves as it is."""

    why: str


@dataclass
class Manifest:
    file: str
    document: Document
    value: Any
    """A copy of the document's value to change. No part of it is shared, as aliases are."""

    @property
    def where(self) -> str:
        return f"{self.file}:{self.document.line}"

    def warnings(self) -> list[str]:
        return [
            f"{format_path(path)} is given twice, and only the last counts. Keep one."
            for path in self.document.duplicate_keys
        ]

    def objects(self) -> Iterator[Json]:
        """Those in Lists too."""
        return iter(()) if self.value is None else _objects_in(self.value, self.where)


def read_manifests(sources: Sequence[str]) -> list[Manifest]:
    aliased = Aliased()
    return [
        Manifest(name, document, _unshared(document, name))
        for source in sources
        for name, text in _texts(source)
        for document in parse_documents(text, name, aliased)
    ]


def describe(obj: Json) -> str:
    name = dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")
    return f"{quote(obj['kind'])[1:-1]} {quote(name)}"


def workload_of(obj: Json) -> Workload | None:
    """Raises InputError where a field that admission reads is mistyped."""
    group = _group_of(obj)
    kind = obj["kind"]
    path = pod_path(group, kind)
    if path is not None:
        return Workload(kind, obj, path)
    # Passed through, a misspelt workload would silently go without its constraints.
    plain_kind = unicodedata.normalize("NFKC", kind.strip())
    if near := nearest(plain_kind, kinds_in(group), cutoff=_LIKENESS_OF_A_MISSPELT_KIND):
        raise InputError(f"kind {quote(kind)} is unknown. Did you mean {near}?")
    return None


def workloads_in(obj: Json, *, with_custom: bool) -> list[Workload | Skipped]:
    built_in = workload_of(obj)
    return [built_in] if built_in else list(_custom_workloads(obj, are_wanted=with_custom))


def _custom_workloads(obj: Json, *, are_wanted: bool) -> Iterator[Workload | Skipped]:
    for path, kind, scheduler, is_whole in templates_in(obj):
        where = format_path(path) or "the top"
        if not is_whole:
            yield Skipped(
                f"{where} is a bare pod spec, and is skipped. Write its constraints by hand."
            )
        elif are_wanted:
            yield Workload(kind, obj, path, scheduler)
        else:
            yield Skipped(
                f"the pod template at {where} is skipped. Pass --custom-workloads to include it."
            )
    if loose := next(loose_containers_in(obj), None):
        yield Skipped(
            f"{format_path(loose)} is a container with no pod template, and is skipped. "
            "Have its operator annotate its pods, and leave them to the webhook."
        )


def namespace_of(obj: Json) -> Namespace | None:
    if (obj["apiVersion"], obj["kind"]) != ("v1", "Namespace"):
        return None
    check_shape(obj, NAMESPACE)
    return Namespace.parse(obj)


def mutate_in_place(
    workload: Workload,
    settings: Settings,
    namespaces: Mapping[str, Namespace],
    annotations: Mapping[str, str],
) -> Verdict:
    """`annotations` are set first, where the pod lacks them."""
    pod = workload.pod
    if pod is None:
        return Verdict()
    defaults = Patch(pod)
    for key in annotations:
        if annotations_of(pod).keys().isdisjoint(spellings_of(key)):
            defaults.set(("metadata", "annotations", key), annotations[key])
    jsonpatch.apply_patch(pod, defaults.operations, in_place=True)
    name = dig(workload.obj, "metadata", "namespace") or ""
    context = Context(namespaces.get(name) or Namespace(name), settings)
    verdict = workload.admit(context, into_template=True)
    if not verdict.denials:
        verdict.warnings += leftovers(pod, context)
    if workload.scheduler and verdict.patch:  # The patch takes its spec to be there.
        pod["spec"] = pod.get("spec") or {}
    jsonpatch.apply_patch(pod, verdict.patch, in_place=True)
    return verdict.audited() if context.namespace.mode == AUDIT else verdict


def _texts(source: str) -> Iterator[tuple[str, str]]:
    if source == "-":
        yield "stdin", read_stream(sys.stdin.buffer, "stdin")
        return
    root = Path(source)
    paths = [root]
    if root.is_dir():
        paths = sorted(
            path
            for path in root.iterdir()
            if path.suffix.lower() in _SUFFIXES and path.is_file() and path.name[0] != "."
        )
        if not paths:
            raise InputError(f"{source}: no {', '.join(_SUFFIXES)} file here. Name one that has.")
    for path in paths:
        yield str(path), read_text(path)


def _unshared(document: Document, name: str) -> Any:
    where = f"{name}:{document.line}"
    try:
        return json.loads(json.dumps(document.value, allow_nan=False))
    except ValueError as error:
        raise InputError(
            f"{where}: .inf and .nan are not Kubernetes values. Quote them."
        ) from error


def _objects_in(value: Any, where: str, implied: Json | None = None) -> Iterator[Json]:
    if not isinstance(value, dict):
        raise InputError(f"{where}: found {quote(value)}. Write a Kubernetes object there.")
    if implied and pod_path(_group_of(implied), implied["kind"]) is None:
        value = {**implied, **value}  # Its text stays as it is.
    for key in ("apiVersion", "kind"):
        if key not in value and implied:
            value[key] = implied[key]
        if not value.get(key) or not isinstance(value[key], str):
            raise InputError(f"{where}: {key} is {quote(value.get(key))}. Every object needs one.")
    if not _is_a_list(value):
        yield value
        return
    # The items of a typed list, such as a PodList, leave out their type.
    kind = value["kind"].removesuffix("List")
    item_type = {"apiVersion": value["apiVersion"], "kind": kind} if kind else None
    for item in value["items"] or ():
        yield from _objects_in(item, where, item_type)


def _is_a_list(obj: Json) -> bool:
    """A custom kind's name may end in List too, as an allow-list's does."""
    has_items = "items" in obj and isinstance(obj["items"], list | None)
    if not (has_items and obj["kind"].endswith("List")):
        return False
    kind = obj["kind"].removesuffix("List")
    is_known = not kind or kind in kinds_in(_group_of(obj))
    return is_known or all(isinstance(each, dict) for each in obj["items"] or ())


def _group_of(obj: Json) -> str:
    return str(obj["apiVersion"].rpartition("/")[0])
