"""YAML and JSON documents, read as kubectl reads them, with each value's place in the text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from runtime import yaml_dialect as dialect

# A document marker is one wherever it starts a line, even inside a block scalar.
_MARKER = re.compile(r"(?m)^---(?=\s|$)[ \t]*\n?")
_DIRECTIVE = re.compile(r"(?m)^%(?=(YAML|TAG) .*\n(?:[%#].*\n|\n)*---)")


@dataclass(eq=False)
class Node:
    """A value and the span of text that spells it."""

    value: Any
    start: int
    end: int
    column: int
    is_flow: bool = False
    alias_of: "Node | None" = None
    items: list["Node"] = field(default_factory=list)
    entries: list[tuple["Node", "Node"]] = field(default_factory=list)
    is_merge_key: bool = False
    size: int = 1
    height: int = 0


@dataclass
class Document:
    text: str
    line: int
    value: Any = None
    root: Node | None = None
    """None for JSON, and for a document that holds only comments."""
    duplicate_keys: list[tuple[str | int, ...]] = field(default_factory=list)


def parse_documents(text: str, name: str) -> list[Document]:
    if text.lstrip().startswith("{") and (documents := _json_documents(text)):
        return documents
    text = _DIRECTIVE.sub("#", text)
    documents = []
    start, line = 0, 1
    for marker in [*_MARKER.finditer(text), None]:
        end, following = marker.span() if marker else (len(text), len(text))
        documents.append(parse_yaml(text[start:end], name, line))
        line += text.count("\n", start, following)
        start = following
    return documents


def parse_yaml(text: str, name: str, line: int = 1) -> Document:
    """One document, which starts at `line` of the file `name`."""
    document = Document(text, line)
    try:
        _Builder(document).build()
    except yaml.YAMLError as error:
        raise dialect.explained(error, text, name, line) from error
    return document


def _json_documents(text: str) -> list[Document] | None:
    """A stream of JSON values, or None where the text is better left to the YAML parser."""
    documents = []
    position, line = 0, 1
    try:
        while start := re.compile(r"\S").search(text, position):
            value, end = _JSON.raw_decode(text, start.start())
            if _height(value) > dialect.MAX_DEPTH:
                return None
            line += text.count("\n", position, start.start())
            documents.append(Document(text[start.start() : end], line, value))
            line += documents[-1].text.count("\n")
            position = end
    except (ValueError, RecursionError):
        return None
    return documents


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("the YAML parser can say where a key is repeated")
    return mapping


_JSON = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _height(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_height, value), default=0) if isinstance(value, list) else 0


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._events: Iterator[Any] = yaml.parse(document.text, yaml.CSafeLoader)
        self._anchors: dict[str, Node] = {}
        self._aliased_values = 0

    def build(self) -> None:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._document.root = self._node(event, ())
                self._document.value = self._document.root.value

    def _node(self, event: Any, path: tuple[str | int, ...]) -> Node:
        node = Node(None, event.start_mark.index, event.end_mark.index, event.start_mark.column)
        if isinstance(event, yaml.AliasEvent):
            self._follow_alias(node, event)
        if len(path) + node.height > dialect.MAX_DEPTH:
            raise dialect.fault(event, dialect.TOO_DEEP)
        if node.alias_of:
            return node
        if isinstance(event, yaml.ScalarEvent):
            node.value = dialect.scalar(event)
            node.is_merge_key = event.value == "<<" and not event.style
        else:
            self._fill_collection(node, event, path)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _follow_alias(self, node: Node, event: Any) -> None:
        target = self._anchors.get(event.anchor)
        if target is None:
            raise dialect.fault(event, dialect.NO_ANCHOR.format(event.anchor))
        self._aliased_values += target.size
        if self._aliased_values > dialect.MAX_ALIASED_VALUES:
            raise dialect.fault(event, dialect.TOO_MANY_ALIASES)
        node.value, node.alias_of = target.value, target
        node.size, node.height = target.size, target.height

    def _fill_collection(self, node: Node, start: Any, path: tuple[str | int, ...]) -> None:
        is_mapping = isinstance(start, yaml.MappingStartEvent)
        node.is_flow = bool(start.flow_style)
        node.value = {} if is_mapping else []
        spelled: set[str] = set()
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            if is_mapping:
                child = self._add_entry(node, event, path, spelled)
            else:
                child = self._node(event, (*path, len(node.items)))
                node.items.append(child)
                node.value.append(child.value)
            node.size += child.size
            node.height = max(node.height, child.height + 1)
            node.end = child.end
        if node.is_flow:
            node.end = event.end_mark.index

    def _add_entry(
        self, mapping: Node, event: Any, path: tuple[str | int, ...], spelled: set[str]
    ) -> Node:
        key = self._node(event, path)
        name = dialect.key_text(key.value, event)
        child = self._node(next(self._events), (*path, name))
        mapping.entries.append((key, child))
        if not key.is_merge_key:
            if name in spelled:
                self._document.duplicate_keys.append((*path, name))
            spelled.add(name)
            mapping.value[name] = child.value
            return child
        dialect.merge_into(mapping.value, child.value, event)
        return child
