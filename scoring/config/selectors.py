"""A budget's selectors: plain labels, or a Kubernetes label selector."""

from typing import Annotated

from pydantic import BeforeValidator

from kube.validators import Labels, LabelSelector

_PARTS = ("matchLabels", "matchExpressions")


def _from_plain_labels(value: object) -> object:
    if not isinstance(value, dict):
        return value
    is_a_selector = any(isinstance(value.get(part), dict | list) for part in _PARTS)
    return value if is_a_selector else {"matchLabels": value}


Selector = Annotated[LabelSelector, BeforeValidator(_from_plain_labels, Labels | LabelSelector)]
