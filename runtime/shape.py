"""The types of the few fields that a caller reads from untrusted JSON, for pydantic to check."""

from typing import Annotated, Any

import orjson
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from runtime.errors import InputError, format_path, quote

_WANTED = {"dict_type": "a mapping", "list_type": "a list", "int_type": "a whole number"}


def fields(**types: Any) -> Any:
    """A mapping in which each of these may be absent or null, and any other may be anything."""
    nullable = {name: each | None for name, each in types.items()}
    return TypedDict("Fields", nullable, total=False)  # type: ignore[operator]


def list_of(entry: Any) -> Any:
    return Annotated[list[entry], Field(fail_fast=True)]


TEXTS: Any = Annotated[dict[str, str | None], Field(fail_fast=True)]


def check_shape(value: Any, shape: TypeAdapter[Any], path: tuple[str | int, ...] = ()) -> None:
    """Raise for the first mistyped field."""
    try:
        shape.validate_python(value, strict=True)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        found = error["input"]
        wanted = _WANTED.get(error["type"], "text")
        remedy = f"Write {wanted} there."
        if wanted == "text" and isinstance(found, bool | int | float):
            remedy = "Quote it, exactly as it is written."
        where = format_path((*path, *error["loc"])) or "the object"
        raise InputError(f"{where}: {quote(found)} is not {wanted}. {remedy}") from None


def read_json(body: bytes, shape: TypeAdapter[Any], wanted: str) -> dict[str, Any]:
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(f"the body is not JSON ({error}). Send {wanted}.") from error
    check_shape(value, shape)
    return dict(value)
