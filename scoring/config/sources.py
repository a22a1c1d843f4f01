"""The config's sources of readings: a node metric and a budget, each with its impact."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kube.objects import is_subdomain
from kube.validators import LabelKey, LabelSelector, must
from runtime.configfile import Section
from runtime.errors import quote
from scoring.config.amounts import AMOUNT_PATTERN, amount_of, unit_in
from scoring.config.curtailments import Curtailment
from scoring.config.fields import (
    ByResource,
    Duration,
    MayBeQuoted,
    Name,
    Number,
    Positive,
    Text,
    may_be_blank,
)
from scoring.config.selectors import Selector
from scoring.config.units import unit_of_query

OnMissing = Literal["reject", "rankLast"]
OnOutage = Literal["hold", "schedule"]
OnBreach = Literal["ignore", "report", "throttle", "evict"]

_MOST_CURTAILMENTS = 200
_Namespace = Annotated[
    str, must(lambda name: name == "*" or is_subdomain(name), 'a namespace; name one, or write "*"')
]


class FlatImpact(Section):
    per_pod: Number = 0.0
    per_request: ByResource = Field(default_factory=dict)
    window: Duration | None = None

    def resources(self) -> list[str]:
        return list(self.per_request)


class Impact(FlatImpact):
    per_node_share: ByResource = Field(default_factory=dict)

    def resources(self) -> list[str]:
        return [*self.per_request, *self.per_node_share]


class BudgetImpact(FlatImpact):
    groups: dict[Name, Annotated[FlatImpact, may_be_blank(FlatImpact)]] = Field(
        default_factory=dict
    )

    def resources(self) -> list[str]:
        return [name for each in self.by_group().values() for name in each.per_request]

    def by_group(self) -> dict[str | None, FlatImpact]:
        """The one for every node comes first. A group without a window has that one's."""
        impacts: dict[str | None, FlatImpact] = {None: self}
        for name, own in self.groups.items():
            window = self.window if own.window is None else own.window
            impacts[name] = own.model_copy(update={"window": window})
        return impacts


class AutoImpact(Impact):
    """`impact: auto` on a metric. It has no figures of its own."""


class AutoBudgetImpact(BudgetImpact):
    """The same, on a budget."""


def _or_auto(by_hand: type[FlatImpact], auto: type[FlatImpact]) -> BeforeValidator:
    def read(value: object) -> object:
        if isinstance(value, str) and value != "auto":
            raise ValueError(f"{quote(value)} is no impact; write auto, or keys such as perRequest")
        return auto() if value == "auto" else value

    return BeforeValidator(read, by_hand | Literal["auto"])


def _unit_so_far(info: ValidationInfo) -> str | None:
    """Of the source that is being read, whose `query` and `unit` come first."""
    return info.data.get("unit") or unit_of_query(info.data.get("query", ""))


def _in_the_querys_unit(value: object, info: ValidationInfo) -> object:
    return amount_of(value).expressed_in(_unit_so_far(info)) if isinstance(value, str) else value


_MayHaveAUnit = BeforeValidator(_in_the_querys_unit)
_AS_AN_AMOUNT = Field(json_schema_extra={"pattern": AMOUNT_PATTERN})


class Source(Section):
    query: Text
    pod_query: Text | None = None
    unit: Annotated[Name, StringConstraints(strip_whitespace=True)] | None = None
    max_age: Duration | None = None
    on_outage: OnOutage | None = None
    on_breach: OnBreach | None = None
    breach_for: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_the_implied_unit(cls, data: Any) -> Any:
        """`60kW` implies W, unless the query's own series say what it gives."""
        if not isinstance(data, dict) or data.get("unit") or not isinstance(data.get("query"), str):
            return data
        written = (data.get(key) for key in ("tolerance", "worst", "ideal"))
        implied = next(filter(None, map(unit_in, written)), None)
        return {**data, "unit": implied} if implied and not unit_of_query(data["query"]) else data

    @property
    def known_unit(self) -> str | None:
        return self.unit or unit_of_query(self.query)

    @property
    def holds_pods(self) -> bool:
        """A budget or a limit does. A metric that is only ranked does not."""
        return True


class Metric(Source):
    ideal: Annotated[Number, _MayHaveAUnit, _AS_AN_AMOUNT]
    worst: Annotated[Number, _MayHaveAUnit, _AS_AN_AMOUNT]
    weight: Annotated[float, Field(gt=0), MayBeQuoted]
    limit: bool = True
    impact: Annotated[Impact | None, _or_auto(Impact, AutoImpact)] = None
    node_label: Text | None = None
    on_missing: OnMissing | None = None

    @property
    def holds_pods(self) -> bool:
        return self.limit

    @field_validator("worst")
    @classmethod
    def _differs_from_ideal(cls, worst: float, info: ValidationInfo) -> float:
        if worst == info.data.get("ideal"):
            raise ValueError(f"{worst:g} equals ideal; set it to the value that refuses a node")
        return worst

    @model_validator(mode="after")
    def _has_a_limit_to_breach(self) -> Self:
        if self.on_breach not in (None, "ignore") and not self.limit:
            raise ValueError(
                f"onBreach is {self.on_breach}, but limit is false; remove one of them"
            )
        return self


_NEEDS_A_TOLERANCE: Any = {"anyOf": [{"required": ["tolerance"]}, {"required": ["toleranceQuery"]}]}


class Budget(Source, json_schema_extra=_NEEDS_A_TOLERANCE):
    tolerance: Annotated[Positive | None, _MayHaveAUnit, _AS_AN_AMOUNT] = None
    tolerance_query: Text | None = None
    node_selector: Selector = Field(default_factory=LabelSelector)
    topology_key: LabelKey | None = None
    topology_label: Text | None = None
    impact: Annotated[BudgetImpact | None, _or_auto(BudgetImpact, AutoBudgetImpact)] = None
    exempt_priority: Annotated[int, Field(ge=-(2**31), lt=2**31), MayBeQuoted] | None = None
    pod_selector: Selector = Field(default_factory=LabelSelector)
    namespace_selector: Selector = Field(default_factory=LabelSelector)
    shares: dict[_Namespace, Positive] = Field(default_factory=dict)
    max_wait: Duration | None = None
    curtailments: list[Curtailment] = Field(default_factory=list, max_length=_MOST_CURTAILMENTS)

    @field_validator("curtailments")
    @classmethod
    def _in_its_unit(cls, cuts: list[Curtailment], info: ValidationInfo) -> list[Curtailment]:
        return [each.expressed_in(_unit_so_far(info)) for each in cuts]

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.tolerance is None and self.tolerance_query is None:
            raise ValueError("tolerance is missing; add it, or toleranceQuery")
        if self.topology_label and not self.topology_key:
            raise ValueError(
                "topologyLabel has no topologyKey; add the nodes' label that it matches"
            )
        return self

    @property
    def site_label(self) -> str | None:
        """By default the node's label, as Prometheus would spell it."""
        return self.topology_label or (self.topology_key and re.sub(r"\W", "_", self.topology_key))
