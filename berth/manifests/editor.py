"""Writing YAML, and changing a document by editing its text so that the rest stays as it was."""

import functools
import json
import re
import sys
import textwrap
from typing import Any

import yaml

from runtime.errors import InputError
from runtime.yaml_reader import Document, Node, key_text, parse_yaml
from runtime.yaml_scalars import resolve_plain

_INDENT = 2


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_ambiguous = resolve_plain(data) != data or not data.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_ambiguous else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def to_yaml(value: Any, *, flow: bool = False) -> str:
    return yaml.dump(
        value,
        Dumper=_Dumper,
        default_flow_style=flow,
        sort_keys=False,
        allow_unicode=True,
        width=sys.maxsize,
    )


def edited_text(document: Document, value: Any) -> str | None:
    """The document's text, changed to read as `value`, which removes nothing from it.

    None where the text cannot be edited in place.
    """
    if document.root is None:
        return None
    if value == document.value:
        return document.text
    editor = _Editor(document)
    editor.update(document.root, value, in_flow=False)
    text = editor.result()
    try:
        return text if parse_yaml(text, "").value == value else None
    except InputError:
        return None


def _inline(value: Any) -> str:
    return to_yaml([value], flow=True).strip()[1:-1]


@functools.lru_cache(maxsize=256)
def _block(as_json: str, column: int) -> str:
    """Most documents of a run get the same few additions, and PyYAML writes slowly."""
    return textwrap.indent(to_yaml(json.loads(as_json)), " " * column)


def _end(node: Node) -> int:
    """A block's own end mark is at whatever follows it."""
    is_block = node.children and not node.is_flow
    return _end(node.children[-1]) if is_block else int(node.end.index)


class _Editor:
    def __init__(self, document: Document) -> None:
        self._text = document.text
        self._has_aliases = document.has_aliases
        self._edits: list[tuple[int, int, str]] = []
        self._changed: set[Node] = set()

    def result(self) -> str:
        parts = []
        position = 0
        # The sort is stable: of two insertions at one place, the more deeply nested goes first.
        for start, end, replacement in sorted(self._edits, key=lambda edit: edit[0]):
            parts += [self._text[position:start], replacement]
            position = end
        return "".join(parts) + self._text[position:]

    def update(self, node: Node, value: Any, *, in_flow: bool) -> None:
        if not self._has_aliases and node.data == value:
            return
        edits_before = len(self._edits)
        if node.keys:
            self._update_mapping(node, value, in_flow=in_flow or node.is_flow)
        elif node.children:
            self._update_sequence(node, value, in_flow=in_flow or node.is_flow)
        elif self._needs_replacing(node, value):
            space = "" if self._text[node.start.index - 1].isspace() else " "
            self._edits.append((node.start.index, node.end.index, space + _inline(value)))
        if len(self._edits) > edits_before:
            self._changed.add(node)

    def _needs_replacing(self, leaf: Node, value: Any) -> bool:
        # An alias of something that was edited must be spelled out, or the edit would spread.
        return leaf.data != value or leaf.target in self._changed

    def _update_mapping(self, node: Node, value: dict[str, Any], *, in_flow: bool) -> None:
        column = node.keys[0].start.column
        effective = dict(zip(map(key_text, node.keys), node.children, strict=True))
        for key, child in zip(node.keys, node.children, strict=True):
            name = key_text(key)
            is_own = not key.is_merge_key and effective[name] is child
            wanted = value[name] if is_own else child.data
            is_leaf = not child.children
            fills_block = is_leaf and not in_flow and wanted and isinstance(wanted, dict | list)
            if fills_block and self._needs_replacing(child, wanted):
                self._changed.add(child)
                start = len(self._text[: child.start.index].rstrip(" "))
                self._edits.append((start, child.end.index, ""))
                self._insert_lines(child.end.index, wanted, column + _INDENT)
            else:
                self.update(child, wanted, in_flow=in_flow)
        # A key that came from a merge is overridden by spelling it out.
        added = {
            name: wanted
            for name, wanted in value.items()
            if name not in effective and (name not in node.data or node.data[name] != wanted)
        }
        self._extend(node, added, column)

    def _update_sequence(self, node: Node, value: list[Any], *, in_flow: bool) -> None:
        for child, wanted in zip(node.children, value, strict=False):
            self.update(child, wanted, in_flow=in_flow)
        # The node starts at its anchor, if it has one, and not at its first dash.
        dash = re.compile(r"(?m)^ *(?=-\s)").search(self._text, node.start.index)
        starts_at_dash = self._text[node.start.index] == "-"
        column = node.start.column if starts_at_dash or not dash else len(dash.group())
        self._extend(node, value[len(node.children) :], column)

    def _extend(self, node: Node, added: Any, column: int) -> None:
        end = _end(node.children[-1])
        if added and node.is_flow:
            self._edits.append((end, end, f", {_inline(added)[1:-1]}"))
        elif added:
            self._insert_lines(end, added, column)

    def _insert_lines(self, after: int, value: Any, column: int) -> None:
        """Add block YAML below the line in which a value ends, and so below its comment."""
        lines = _block(json.dumps(value), column)
        at = self._text.index("\n", after - 1) + 1
        self._edits.append((at, at, lines))
