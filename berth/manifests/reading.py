"""Reading manifest files, and finding the Kubernetes objects in them."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kube.objects import Json, dig
from runtime.errors import InputError, format_path, quote
from runtime.files import read_stream, read_text
from runtime.yaml_reader import Aliased, Document, parse_documents
from webhook.rules.workloads import kinds_in, pod_path

_SUFFIXES = (".yaml", ".yml", ".json")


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
    if implied and pod_path(group_of(implied), implied["kind"]) is None:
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
    is_known = not kind or kind in kinds_in(group_of(obj))
    return is_known or all(isinstance(each, dict) for each in obj["items"] or ())


def group_of(obj: Json) -> str:
    return str(obj["apiVersion"].rpartition("/")[0])
