"""Label keys and values, as types for a config's model."""

from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator

from kube.objects import NAME_RULE, is_label_key, is_name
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
