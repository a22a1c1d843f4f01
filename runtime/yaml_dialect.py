"""What YAML means to kubectl, and Berth's limits on it.

That is YAML 1.1 as go-yaml reads it: `0644` is octal and `on` is true, but dates and `1:30` are
text. No Python loader agrees on all of these.
"""

import base64
import json
import math
import re
from typing import Any

import yaml

from runtime.errors import InputError

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
NO_ANCHOR = "*{0} has no complete &{0} before it"
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_MANY_ALIASES = f"aliases expand to more than {MAX_ALIASED_VALUES:,} values"

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [form for word in words for form in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{f"{sign}.{word}": math.inf for sign in ("", "+") for word in _spellings("inf")},
    **{f"-.{word}": -math.inf for word in _spellings("inf")},
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 400
# Causes that are hard to see, or that the parser's own message does not name.
_REMEDIES = (
    ("\t", "Indent with spaces, not tabs"),
    ("\u00a0", "Replace the no-break space with a plain one"),
    ("```", "Remove the Markdown fence"),
)
_TAG = "tag:yaml.org,2002:"


def resolve_plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits) or _OCTAL.fullmatch(digits):
        number = int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def scalar(event: Any) -> Scalar:
    text: str = event.value
    if event.tag == f"{_TAG}binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError as error:
            raise fault(event, "!!binary needs base64") from error
    is_typed = event.tag in (f"{_TAG}{kind}" for kind in ("int", "float", "bool", "null"))
    return resolve_plain(text) if is_typed or not (event.style or event.tag) else text


def key_text(key: Any, place: Any) -> str:
    if isinstance(key, dict | list | None):
        raise fault(place, "a key must be text (is this a template that was not rendered?)")
    return key if isinstance(key, str) else json.dumps(key)


def merge_into(mapping: dict[str, Any], sources: Any, place: Any) -> None:
    """A merge overrides the keys above it, and the first of several sources wins."""
    for source in reversed(sources) if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise fault(place, "<< takes a mapping or a list of mappings")
        mapping.update(source)


def fault(place: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=place.start_mark)


def explained(error: Exception, text: str, name: str, first_line: int = 1) -> InputError:
    if not isinstance(error, yaml.MarkedYAMLError):
        problem = TOO_DEEP if isinstance(error, RecursionError) else str(error).partition("\n")[0]
        return InputError(f"{name}: {problem}. Remove it.")
    at = error.problem_mark.line if error.problem_mark else 0
    problem = " ".join(filter(None, [error.problem, error.context]))
    nearby = "\n".join(text.split("\n")[max(at - 1, 0) : at + 1])
    remedy = next((fix for mark, fix in _REMEDIES if mark in nearby), "Correct the YAML there")
    return InputError(f"{name}:{first_line + at}: {problem}. {remedy}.")
