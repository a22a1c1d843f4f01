"""YAML and JSON documents, read by PyYAML with the meaning that kubectl gives them."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from runtime.errors import InputError
from runtime.yaml_scalars import Scalar, resolve_plain

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_TEXT = 32 * 2**20

# A document marker is one wherever it starts a line, even inside a block scalar.
_MARKER = re.compile(r"(?m)^---(?=\s|$)[ \t]*\n?")
_DIRECTIVE = re.compile(r"(?m)^%(?=(YAML|TAG) .*\n(?:[%#].*\n|\n)*---)")
_NOT_A_SPACE = re.compile(r"\S")
# Causes that are hard to see, or that the parser's own message does not name.
_REMEDIES = (
    ("\t", "Indent with spaces, not tabs"),
    ("\u00a0", "Replace the no-break space with a plain one"),
    ("```", "Remove the Markdown fence"),
)
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_TAG = "tag:yaml.org,2002:"


@dataclass(slots=True, eq=False)
class Node:
    """A value, and where it is in the text. An alias is a node of its own, with a `target`."""

    data: Any
    start: Any
    end: Any
    """These two are PyYAML's marks."""
    children: Sequence["Node"] = ()
    keys: Sequence["Node"] = ()
    """A mapping has one for each child."""
    is_flow: bool = False
    is_merge_key: bool = False
    target: "Node | None" = None


@dataclass
class Document:
    text: str
    line: int
    value: Any = None
    root: Node | None = None
    """None for JSON, and for a document that holds only comments."""
    has_aliases: bool = False
    duplicate_keys: list[tuple[str | int, ...]] = field(default_factory=list)


@dataclass
class Aliased:
    """What aliases have expanded to so far. The limits hold for all that shares one of these."""

    values: int = 0
    characters: int = 0


def parse_documents(text: str, name: str, aliased: Aliased | None = None) -> list[Document]:
    as_json = _json_documents(text) if text.lstrip().startswith("{") else None
    if as_json:
        return as_json
    text = _DIRECTIVE.sub("#", text)
    # kubectl ends the last line too, which matters inside a block scalar.
    if not text.endswith("\n"):
        text += "\n"
    aliased = aliased or Aliased()
    documents = []
    start = 0
    line = 1
    for marker in [*_MARKER.finditer(text), None]:
        end, following = marker.span() if marker else (len(text), len(text))
        documents.append(parse_yaml(text[start:end], name, line, aliased))
        line += text.count("\n", start, following)
        start = following
    return documents


def parse_yaml(text: str, name: str, line: int = 1, aliased: Aliased | None = None) -> Document:
    """One document, which starts at `line` of the file `name`."""
    document = Document(text, line)
    try:
        document.root = _Reader(document, aliased or Aliased()).root()
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.line if error.problem_mark else 0
        problem = " ".join(filter(None, [error.problem, error.context]))
        nearby = "\n".join(text.split("\n")[max(at - 1, 0) : at + 1])
        remedy = next((fix for mark, fix in _REMEDIES if mark in nearby), "Correct the YAML there")
        raise InputError(f"{name}:{line + at}: {problem}. {remedy}.") from error
    except yaml.YAMLError as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f"{name}: {problem}. Remove it.") from error
    document.value = document.root.data if document.root else None
    return document


def _json_documents(text: str) -> list[Document] | None:
    """A stream of JSON values, or None where the text is better left to the YAML parser."""
    documents = []
    position = 0
    line = 1
    try:
        while start := _NOT_A_SPACE.search(text, position):
            value, end = _JSON.raw_decode(text, start.start())
            if _height(value) > MAX_DEPTH:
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


class _Extent(NamedTuple):
    values: int
    characters: int
    height: int


class _Reader:
    """Over libyaml's events. PyYAML's own composer hides aliases, and is three times as slow."""

    def __init__(self, document: Document, aliased: Aliased) -> None:
        self._next: Callable[[], Any] = yaml.CSafeLoader(document.text).get_event
        self._document = document
        self._path: list[str | int] = []
        self._anchors: dict[str, Node] = {}
        self._extents: dict[Node, _Extent] = {}
        self._aliased = aliased

    def root(self) -> Node | None:
        self._next()  # The stream's start.
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        root = self._node(self._next())
        self._next()  # The document's end.
        after = self._next()
        if not isinstance(after, yaml.StreamEndEvent):
            raise _fault(after.start_mark, "expected a single document, but found another")
        return root

    def _node(self, event: Any) -> Node:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._alias(event)
        if len(self._path) > MAX_DEPTH:
            raise _fault(event.start_mark, _TOO_DEEP)
        if kind is yaml.ScalarEvent:
            node = Node(_scalar(event), event.start_mark, event.end_mark)
            node.is_merge_key = event.value == "<<" and not event.style
        else:
            self._anchors.pop(event.anchor, None)  # An anchor may be defined again.
            node = self._mapping(event) if kind is yaml.MappingStartEvent else self._list(event)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _list(self, start: Any) -> Node:
        children: list[Node] = []
        self._path.append(0)
        event = self._next()
        while type(event) is not yaml.SequenceEndEvent:
            self._path[-1] = len(children)
            children.append(self._node(event))
            event = self._next()
        self._path.pop()
        data = [each.data for each in children]
        return Node(
            data=data,
            start=start.start_mark,
            end=event.end_mark,
            children=children,
            is_flow=start.flow_style,
        )

    def _mapping(self, start: Any) -> Node:
        data: dict[str, Any] = {}
        spelled = set()
        keys = []
        children = []
        self._path.append("")
        event = self._next()
        while type(event) is not yaml.MappingEndEvent:
            key = self._node(event)
            name = key_text(key)
            self._path[-1] = name
            child = self._node(self._next())
            keys.append(key)
            children.append(child)
            event = self._next()
            if key.is_merge_key:
                data.update(_merged(key, child.data))
                continue
            if name in spelled:
                self._document.duplicate_keys.append(tuple(self._path))
            spelled.add(name)
            data[name] = child.data
        self._path.pop()
        return Node(
            data=data,
            start=start.start_mark,
            end=event.end_mark,
            children=children,
            keys=keys,
            is_flow=start.flow_style,
        )

    def _alias(self, event: Any) -> Node:
        mark = event.start_mark
        name = event.anchor
        target = self._anchors.get(name)
        if target is None:
            raise _fault(mark, f"*{name} has no complete &{name} before it")
        values, characters, height = self._extent(target)
        self._aliased.values += values
        self._aliased.characters += characters
        if len(self._path) + height > MAX_DEPTH:
            raise _fault(mark, _TOO_DEEP)
        if self._aliased.values > MAX_ALIASED_VALUES:
            raise _fault(mark, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        if self._aliased.characters > MAX_ALIASED_TEXT:
            raise _fault(mark, f"aliases expand to more than {MAX_ALIASED_TEXT >> 20} MiB of text")
        self._document.has_aliases = True
        return Node(target.data, mark, event.end_mark, target=target)

    def _extent(self, node: Node) -> _Extent:
        """With its own aliases spelled out."""
        node = node.target or node
        if node not in self._extents:
            parts = list(map(self._extent, node.children))
            texts = (each.data for each in (node, *node.keys) if isinstance(each.data, str))
            self._extents[node] = _Extent(
                values=1 + sum(each.values for each in parts),
                characters=sum(map(len, texts)) + sum(each.characters for each in parts),
                height=max((each.height + 1 for each in parts), default=0),
            )
        return self._extents[node]


def _merged(key: Node, sources: Any) -> dict[str, Any]:
    """In kubectl a merge overrides the keys above it, and the first of several sources wins."""
    merged: dict[str, Any] = {}
    for source in reversed(sources) if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise _fault(key.start, "<< takes a mapping or a list of mappings")
        merged.update(source)
    return merged


def key_text(key: Node) -> str:
    if isinstance(key.data, str):
        return key.data
    if isinstance(key.data, dict | list | None):
        raise _fault(key.start, "a key must be text (is this a template that was not rendered?)")
    return json.dumps(key.data)


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    if not event.tag:
        return text if event.style else resolve_plain(text)
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError as error:
            raise _fault(event.start_mark, "!!binary needs base64") from error
    is_typed = event.tag in (f"{_TAG}{kind}" for kind in ("int", "float", "bool", "null"))
    return resolve_plain(text) if is_typed else text


def _fault(mark: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
