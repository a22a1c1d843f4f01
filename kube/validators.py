"""Label keys and values, as types for a config's model."""

from collections.abc import Callable, Sequence
from typing import Annotated

from pydantic import AfterValidator

from kube.objects import NAME_RULE, is_label_key, is_name
from kube.selectors import as_int64
from runtime.errors import quote


def must(test: Callable[[str], bool], otherwise: str) -> AfterValidator:
    def check(text: str) -> str:
        if not test(text):
            raise ValueError(f"{quote(text)} is not {otherwise}")
        return text

    return AfterValidator(check)


KEY_RULE = f"a label key; after an optional domain and '/', use {NAME_RULE}"
LabelKey = Annotated[str, must(is_label_key, KEY_RULE)]
LabelValue = Annotated[
    str, must(lambda text: not text or is_name(text), f"a value; use {NAME_RULE}")
]


def check_values(operator: str, values: Sequence[str]) -> None:
    """Of one expression in a selector."""
    if operator in ("In", "NotIn") and not values:
        raise ValueError(f"{operator} has no values; add at least one")
    if operator in ("Exists", "DoesNotExist") and values:
        raise ValueError(f"{operator} takes no values; remove them")
    is_one_integer = len(values) == 1 and as_int64(values[0]) is not None
    if operator in ("Gt", "Lt") and not is_one_integer:
        raise ValueError(f'{operator} takes one whole number; write values: ["4"]')
