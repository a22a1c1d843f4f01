"""YAML and JSON documents, read by PyYAML with the meaning that kubectl gives them."""

import base64
import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.composer import Composer

from runtime.errors import InputError
from runtime.yaml_scalars import Scalar, resolve_plain

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_TEXT = 32 * 2**20

# A document marker is one wherever it starts a line, even inside a block scalar.
_MARKER = re.compile(r"(?m)^---(?=\s|$)[ \t]*\n?")
_DIRECTIVE = re.compile(r"(?m)^%(?=(YAML|TAG) .*\n(?:[%#].*\n|\n)*---)")
# Causes that are hard to see, or that the parser's own message does not name.
_REMEDIES = (
    ("\t", "Indent with spaces, not tabs"),
    ("\u00a0", "Replace the no-break space with a plain one"),
    ("```", "Remove the Markdown fence"),
)
_TAG = "tag:yaml.org,2002:"

Node = Any
"""PyYAML's, with its meaning in `data`. An alias is a node of its own, with a `target`."""


@dataclass
class Document:
    text: str
    line: int
    value: Any = None
    root: Node = None
    """None for JSON, and for a document that holds only comments."""
    duplicate_keys: list[tuple[str | int, ...]] = field(default_factory=list)


def parse_documents(text: str, name: str) -> list[Document]:
    if text.lstrip().startswith("{") and (documents := _json_documents(text)):
        return documents
    # kubectl ends the last line too, which matters inside a block scalar.
    text = _DIRECTIVE.sub("#", text) + "\n" * (not text.endswith("\n"))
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
        document.root = _Loader(document).get_single_node()
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.line if error.problem_mark else 0
        problem = " ".join(filter(None, [error.problem, error.context]))
        nearby = "\n".join(text.split("\n")[max(at - 1, 0) : at + 1])
        remedy = next((fix for mark, fix in _REMEDIES if mark in nearby), "Correct the YAML there")
        raise InputError(f"{name}:{line + at}: {problem}. {remedy}.") from error
    except yaml.YAMLError as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f"{name}: {problem}. Remove it.") from error
    document.value = document.root and document.root.data
    return document


def _json_documents(text: str) -> list[Document] | None:
    """A stream of JSON values, or None where the text is better left to the YAML parser."""
    documents = []
    position, line = 0, 1
    try:
        while start := re.compile(r"\S").search(text, position):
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


class _Loader(Composer, yaml.CSafeLoader):
    def __init__(self, document: Document) -> None:
        yaml.CSafeLoader.__init__(self, document.text)
        Composer.__init__(self)
        self._document = document
        self._path: list[Any] = []
        self._aliased_values = self._aliased_text = 0

    def compose_node(self, parent: Node, index: Any) -> Node:
        """`index` is a position in a list, the node of a key, or None for a key or the root."""
        event: Any = self.peek_event()
        self._path.append(index if isinstance(index, int | None) else key_text(index))
        is_alias = isinstance(event, yaml.AliasEvent)
        node: Node = self._alias() if is_alias else None
        if len(self._path) - 1 + (node.height if node else 0) > MAX_DEPTH:
            raise _fault(event, f"nested more than {MAX_DEPTH} levels deep")
        if not is_alias:
            self.anchors.pop(event.anchor, None)  # An anchor may be defined again.
            node = super().compose_node(parent, index)
            self._interpret(node, event)
        self._path.pop()
        return node

    def _alias(self) -> Node:
        event: Any = self.get_event()
        if not hasattr(target := self.anchors.get(event.anchor), "data"):
            raise _fault(event, f"*{event.anchor} has no complete &{event.anchor} before it")
        node: Node = yaml.ScalarNode("", "", event.start_mark, event.end_mark)
        node.target = target
        node.data, node.size, node.height = node.target.data, node.target.size, node.target.height
        node.characters = node.target.characters
        self._aliased_values += node.size
        self._aliased_text += node.characters
        if self._aliased_text > MAX_ALIASED_TEXT:
            raise _fault(event, f"aliases expand to more than {MAX_ALIASED_TEXT >> 20} MiB of text")
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise _fault(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
        return node

    def _interpret(self, node: Node, event: Any) -> None:
        children = children_of(node)
        node.size = 1 + sum(child.size for child in children)
        parts = [each for pair in node.value for each in pair] if node.id == "mapping" else children
        node.characters = (
            len(node.value) if node.id == "scalar" else sum(e.characters for e in parts)
        )
        node.height = max((child.height + 1 for child in children), default=0)
        if node.id == "mapping":
            node.data = self._mapping(node.value)
        else:
            node.data = _scalar(event) if node.id == "scalar" else [each.data for each in children]

    def _mapping(self, entries: list[tuple[Node, Node]]) -> dict[str, Any]:
        mapping, spelled = {}, set()
        for key, child in entries:
            if not is_merge_key(key):
                if (name := key_text(key)) in spelled:
                    self._document.duplicate_keys.append((*self._path[1:], name))
                spelled.add(name)
                mapping[name] = child.data
                continue
            # In kubectl a merge overrides the keys above it, and the first of several sources wins.
            for source in reversed(child.data) if isinstance(child.data, list) else [child.data]:
                if not isinstance(source, dict):
                    raise _fault(key, "<< takes a mapping or a list of mappings")
                mapping.update(source)
        return mapping


def children_of(node: Node) -> list[Node]:
    if node.id == "mapping":
        return [child for _, child in node.value]
    return node.value if node.id == "sequence" else []


def is_merge_key(key: Node) -> bool:
    return bool(key.value == "<<" and not key.style)


def key_text(key: Node) -> str:
    if isinstance(key.data, dict | list | None):
        raise _fault(key, "a key must be text (is this a template that was not rendered?)")
    return key.data if isinstance(key.data, str) else json.dumps(key.data)


def _scalar(event: Any) -> Scalar:
    text: str = event.value
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError as error:
            raise _fault(event, "!!binary needs base64") from error
    is_typed = event.tag in (f"{_TAG}{kind}" for kind in ("int", "float", "bool", "null"))
    return resolve_plain(text) if is_typed or not (event.style or event.tag) else text


def _fault(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
