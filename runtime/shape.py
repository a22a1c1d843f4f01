"""Checking the types of the few fields that a caller reads from untrusted JSON."""

from dataclasses import dataclass
from typing import Any

from runtime.errors import InputError, format_path, quote


@dataclass(frozen=True)
class MapOf:
    """A mapping with any keys. A shape is one of these, a type, {field: shape} or [shape]."""

    values: type


_NAMES = {dict: "a mapping", list: "a list", str: "text", int: "a whole number"}


def check_shape(value: Any, shape: Any, path: tuple[str | int, ...] = ()) -> None:
    """Raise for the first mistyped field. A field may be null, but an entry of a list may not."""
    expected = dict if isinstance(shape, MapOf) else shape if type(shape) is type else type(shape)
    actual: type = type(value)
    if actual is not expected:
        remedy = f"Write {_NAMES[expected]} there."
        if expected is str and isinstance(value, bool | int | float):
            remedy = "Quote it, exactly as it is written."
        where = format_path(path) or "the object"
        raise InputError(f"{where}: {quote(value)} is not {_NAMES[expected]}. {remedy}")
    if expected is list:
        for index, entry in enumerate(value):
            check_shape(entry, shape[0], (*path, index))
    elif expected is dict:
        fields = dict.fromkeys(value, shape.values) if isinstance(shape, MapOf) else shape
        for key, inner in fields.items():
            if (entry := value.get(key)) is not None and type(entry) is not inner:
                check_shape(entry, inner, (*path, key))
