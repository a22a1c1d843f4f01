"""A config file's text as values, by PyYAML."""

import contextlib
import itertools
import json
from typing import Any

import yaml
from yaml.composer import Composer

from runtime import yaml_dialect as dialect

Path = tuple[str | int, ...]


class _Loader(Composer, yaml.CSafeLoader):
    """With Python's composer, since libyaml's would overflow the stack on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        value = dialect.scalar(self.peek_event())
        node = super().compose_scalar_node(anchor)
        node.value = value
        return node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            if getattr(self.anchors.get(event.anchor), "end_mark", None) is None:
                raise dialect.fault(event, dialect.NO_ANCHOR.format(event.anchor))
        else:
            self.anchors.pop(event.anchor, None)  # An anchor may be defined again.
        return super().compose_node(parent, index)


def load_documents(text: str, name: str, repeated: list[Path]) -> dict[int, Any]:
    """The documents that hold something, by line. Keys given twice are added to `repeated`."""
    count = itertools.count()

    def value_of(node: yaml.Node, path: Path) -> Any:
        if len(path) > dialect.MAX_DEPTH:
            raise dialect.fault(node, dialect.TOO_DEEP)
        if next(count) > dialect.MAX_ALIASED_VALUES:
            raise dialect.fault(node, dialect.TOO_MANY_ALIASES)
        if isinstance(node, yaml.SequenceNode):
            return [value_of(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        mapping: dict[str, Any] = {}
        spelled: set[str] = set()
        for key, child in node.value:
            step = dialect.key_text(key.value, key)
            if key.tag.endswith(":merge"):
                dialect.merge_into(mapping, value_of(child, (*path, step)), key)
                continue
            mapping[step] = value_of(child, (*path, step))
            repeated.extend([(*path, step)] * (step in spelled))
            spelled.add(step)
        return mapping

    try:
        roots = yaml.compose_all(text, _Loader)
        values = {root.start_mark.line + 1: value_of(root, ()) for root in roots}
    except (yaml.YAMLError, RecursionError) as error:
        with contextlib.suppress(ValueError, RecursionError):
            return {1: json.loads(text)}  # Some of JSON's escapes are not YAML's.
        raise dialect.explained(error, text, name) from error
    return {line: value for line, value in values.items() if value is not None}
