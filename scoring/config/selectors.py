"""A budget's selectors: plain labels, or a Kubernetes label selector."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from kube.objects import Json
from kube.selectors import Requirements, label_selector
from kube.validators import LabelKey, LabelValue, check_values
from runtime.configfile import Section
from scoring.config.fields import Labels

_PARTS = ("matchLabels", "matchExpressions")


class _Expression(Section):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: list[LabelValue] = Field(default_factory=list)

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        check_values(self.operator, self.values)
        return self


class LabelSelector(Section):
    match_labels: Labels = Field(default_factory=dict)
    match_expressions: list[_Expression] = Field(default_factory=list)

    def as_json(self) -> Json:
        return self.model_dump(by_alias=True)

    @property
    def requirements(self) -> Requirements:
        return label_selector(self.as_json()) or ()


def _from_plain_labels(value: object) -> object:
    if not isinstance(value, dict):
        return value
    is_a_selector = any(isinstance(value.get(part), dict | list) for part in _PARTS)
    return value if is_a_selector else {"matchLabels": value}


Selector = Annotated[LabelSelector, BeforeValidator(_from_plain_labels, Labels | LabelSelector)]
