"""The kinds of value that the config's keys take, each with its check and its error."""

import re
import unicodedata
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    WithJsonSchema,
)

from kube.objects import is_label_key
from kube.resources import is_device
from runtime.durations import DURATION_PATTERN, parse_duration
from runtime.errors import nearest, quote
from scoring.config.amounts import NUMBER_PATTERN
from scoring.model.arrays import LARGEST

_SHORTEST_INTERVAL_SECONDS = 0.01


def _positive_duration(value: object) -> float:
    seconds = parse_duration(value)
    if seconds < _SHORTEST_INTERVAL_SECONDS:
        raise ValueError(f"{quote(value)} is too short; use 10ms or more")
    return seconds


def _unquoted(value: object) -> object:
    """Helm's --set-string writes numbers in quotes."""
    if not (isinstance(value, str) and re.match(NUMBER_PATTERN, value)):
        return value
    number = float(value)
    return int(number) if number.is_integer() else number


def _resource_name(name: str) -> str:
    built_in = ("cpu", "memory", "ephemeral-storage")
    if name in built_in or (
        is_label_key(name) and (is_device(name) or name.startswith("hugepages-"))
    ):
        return name
    remedy = nearest(name, built_in) or "cpu, memory, or a full name like nvidia.com/gpu"
    raise ValueError(f"{quote(name)} is not a resource; use {remedy}")


def _one_line(name: str) -> str:
    if any(unicodedata.category(char) in ("Cc", "Zl", "Zp") for char in name):
        raise ValueError(f"{quote(name)} holds a line break or a control character; remove it")
    return name


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError(f"{quote(name)} is not a header's name; use one like X-Scope-OrgID")
    return name


def _secret(value: object) -> SecretStr:
    # These messages leave the value out, because it may be a credential.
    if not isinstance(value, str):
        raise ValueError("this is not text; put it in quotes")
    if not value.strip().isprintable():
        raise ValueError("this holds a line break or a control character; remove it")
    return SecretStr(value.strip())


def _mapping_of_secrets(value: object) -> object:
    if not isinstance(value, dict):
        raise ValueError("this is not a mapping; write key: value lines under it")
    return value


def may_be_blank(kind: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: {} if value is None else value, kind | None)


HoldsSecrets = BeforeValidator(_mapping_of_secrets)
HeaderName = Annotated[str, AfterValidator(_header_name)]
_AS_TEXT = WithJsonSchema(
    {"type": ["string", "integer"], "pattern": DURATION_PATTERN, "minimum": 0, "maximum": 0}
)
Duration = Annotated[float, BeforeValidator(parse_duration), _AS_TEXT]
Interval = Annotated[float, BeforeValidator(_positive_duration), _AS_TEXT]
MayBeQuoted = BeforeValidator(_unquoted)
Number = Annotated[float, Field(ge=-LARGEST, le=LARGEST), MayBeQuoted]
Positive = Annotated[float, Field(gt=0, le=LARGEST), MayBeQuoted]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[str, AfterValidator(_one_line)]
Secret = Annotated[SecretStr, BeforeValidator(_secret)]
_RESOURCE_PATTERN = "^(cpu|memory|ephemeral-storage|hugepages-.*|.+/.+)$"
Resource = Annotated[
    str,
    AfterValidator(_resource_name),
    WithJsonSchema({"pattern": _RESOURCE_PATTERN, "type": "string"}),
]
ByResource = dict[Resource, Number]
