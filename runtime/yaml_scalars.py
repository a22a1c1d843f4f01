"""What an unquoted YAML scalar means to kubectl.

That is YAML 1.1 as go-yaml reads it: `0644` is octal and `on` is true, but dates and `1:30` are
text. No Python loader agrees on all of these.
"""

import math
import re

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
# go-yaml takes what fits an int64 or a uint64, and reads any other as a float.
_INTEGERS = range(-(2**63), 2**64)


def resolve_plain(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits) or _OCTAL.fullmatch(digits):
        number = int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
        if number in _INTEGERS:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text
