"""Labels and label selectors, as types for a config's model."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from kube.objects import NAME_RULE, Json, is_label_key, is_name
from kube.selectors import Requirements, as_int64, label_selector
from runtime.configfile import Section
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
Labels = dict[LabelKey, LabelValue]


class NodeExpression(Section):
    """One of the `matchExpressions` of a node affinity's term."""

    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[LabelValue] = Field(default_factory=list)

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        operator = self.operator
        values = self.values
        if operator in ("In", "NotIn") and not values:
            raise ValueError(f"{operator} has no values; add at least one")
        if operator in ("Exists", "DoesNotExist") and values:
            raise ValueError(f"{operator} takes no values; remove them")
        is_one_integer = len(values) == 1 and as_int64(values[0]) is not None
        if operator in ("Gt", "Lt") and not is_one_integer:
            raise ValueError(f'{operator} takes one whole number; write values: ["4"]')
        return self


class LabelExpression(NodeExpression):
    """The same in a label selector, which cannot compare numbers."""

    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]


class LabelSelector(Section):
    match_labels: Labels = Field(default_factory=dict)
    match_expressions: list[LabelExpression] = Field(default_factory=list)

    def as_json(self) -> Json:
        return self.model_dump(by_alias=True)

    @property
    def requirements(self) -> Requirements:
        return label_selector(self.as_json()) or ()
