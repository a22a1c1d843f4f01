"""The scorer's config: HappyEdge's `args`, alone or inside a KubeSchedulerConfiguration."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kube.validators import LabelKey
from runtime.configfile import ConfigFile, Section
from runtime.errors import quote
from scoring.config.fields import (
    ByResource,
    Duration,
    HeaderName,
    HoldsSecrets,
    Interval,
    Labels,
    Name,
    Number,
    Resource,
    Secret,
    Text,
    may_be_blank,
)
from scoring.config.profile import Stages, find_profile

OnMissing = Literal["reject", "rankLast"]
OnOutage = Literal["hold", "schedule"]
OnBreach = Literal["ignore", "report", "evict"]
_CPU_USAGE = 'sum by (instance) (rate(node_cpu_seconds_total{mode!="idle"}[2m]))'
_POD_USAGE = (
    "topk(5000, sum by (namespace, pod) "
    '(rate(container_cpu_usage_seconds_total{container!=""}[2m])))'
)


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
        return {None: self} | {
            name: own.model_copy(update={"window": self.window}) if own.window is None else own
            for name, own in self.groups.items()
        }


# These stand for `impact: auto`, and are told from an empty one by identity.
_AUTO, _AUTO_ON_BUDGET = Impact(), BudgetImpact()


def _or_auto(auto: FlatImpact) -> BeforeValidator:
    def read(value: object) -> object:
        if isinstance(value, str) and value != "auto":
            raise ValueError(f"{quote(value)} is no impact; write auto, or keys such as perRequest")
        return auto if value == "auto" else value

    return BeforeValidator(read, type(auto) | Literal["auto"])


class Source(Section):
    query: Text
    max_age: Duration | None = None
    on_outage: OnOutage | None = None
    on_breach: OnBreach | None = None
    breach_for: Duration | None = None


class Metric(Source):
    ideal: Number
    worst: Number
    weight: float = Field(gt=0)
    limit: bool = True
    impact: Annotated[Impact | None, _or_auto(_AUTO)] = None
    node_label: Text | None = None
    on_missing: OnMissing | None = None

    @field_validator("worst")
    @classmethod
    def _differs_from_ideal(cls, worst: float, info: ValidationInfo) -> float:
        if worst == info.data.get("ideal"):
            raise ValueError(f"{worst:g} equals ideal; set it to the value that refuses a node")
        return worst

    @model_validator(mode="after")
    def _has_a_limit_to_breach(self) -> Self:
        if self.on_breach in ("report", "evict") and not self.limit:
            raise ValueError(
                f"onBreach is {self.on_breach}, but limit is false; remove one of them"
            )
        return self


_NEEDS_A_TOLERANCE: Any = {"anyOf": [{"required": ["tolerance"]}, {"required": ["toleranceQuery"]}]}


class Budget(Source, json_schema_extra=_NEEDS_A_TOLERANCE):
    tolerance: Annotated[Number, Field(gt=0)] | None = None
    tolerance_query: Text | None = None
    node_selector: Labels = Field(default_factory=dict)
    topology_key: LabelKey | None = None
    topology_label: Text | None = None
    impact: Annotated[BudgetImpact | None, _or_auto(_AUTO_ON_BUDGET)] = None
    exempt_priority: int | None = Field(default=None, ge=-(2**31), lt=2**31)
    pod_selector: Labels = Field(default_factory=dict)
    max_wait: Duration | None = None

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


class BasicAuth(Section):
    username: Text
    password: Secret | None = None
    password_file: Text | None = None

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise ValueError("give exactly one of password and passwordFile")
        return self


class Connection(Section):
    timeout: Interval = 10.0
    accept_warnings: list[str] = Field(default_factory=list)
    ca_file: Text | None = None
    bearer_token_file: Text | None = None
    basic_auth: Annotated[BasicAuth | None, HoldsSecrets] = None
    headers: Annotated[dict[HeaderName, Secret], HoldsSecrets] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("bearerTokenFile and basicAuth are both set; keep one")
        return self


class InFlight(Section):
    window: Duration = 60.0
    impact: Literal["auto"] | None = None
    usage: dict[Resource, Text] = Field(default_factory=dict)

    def queries(self) -> dict[str, str]:
        """By resource. Nothing is learnt without a window."""
        return {"cpu": _CPU_USAGE, **self.usage} if self.window else {}


class Args(Section):
    prometheus_url: Text = Field(alias="prometheusURL", repr=False)
    prometheus: Annotated[Connection, HoldsSecrets] = Connection()
    scrape_interval: Interval = 15.0
    post_bind_delay: Duration = 0.0
    metrics: dict[Name, Metric] = Field(default_factory=dict)
    cluster_metrics: dict[Name, Budget] = Field(default_factory=dict)
    groups: dict[Name, Annotated[dict[Name, Metric], may_be_blank(dict[str, Metric])]] = Field(
        default_factory=dict
    )
    in_flight: InFlight = InFlight()
    node_label: Text | None = None
    on_missing: OnMissing = "reject"
    max_age: Duration = 120.0
    on_outage: OnOutage = "hold"
    on_breach: OnBreach = "report"
    breach_for: Duration = 120.0
    evictions_per_minute: int = Field(default=10, ge=1, le=1000)
    pod_usage: Annotated[str, StringConstraints(strip_whitespace=True)] = _POD_USAGE
    # Plugin arguments in a KubeSchedulerConfiguration may carry their own type.
    api_version: str | None = None
    kind: Literal["HappyEdgeArgs"] | None = None

    @field_validator("prometheus_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        # In a malformed URL, anything before an @ may be a password.
        shown = without_credentials(re.sub(r"(?s)(?<=://).*@", "", url))
        if "://" not in url:
            raise ValueError(f"{quote(shown)} has no scheme; write {quote(f'http://{shown}')}")
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or re.search(r"\s", url):
            raise ValueError(f"{quote(shown)} is not a URL; write one like http://prometheus:9090")
        return url

    def criteria(self, group: str | None) -> dict[str, Metric]:
        """The metrics that judge a node of this group."""
        return {**self.metrics, **self.groups.get(group or "", {})}

    def node_metrics(self) -> list[tuple[str, Metric]]:
        return [*self.metrics.items(), *(item for m in self.groups.values() for item in m.items())]

    def sources(self) -> list[tuple[str, Metric | Budget]]:
        return [*self.node_metrics(), *self.cluster_metrics.items()]

    def queries(self) -> list[str]:
        return list(dict.fromkeys(query for _, query in self.named_queries()))

    def queries_with_usage(self) -> list[str]:
        return [*self.queries(), *self.in_flight.queries().values()]

    def polled_queries(self) -> list[str]:
        return [*self.queries_with_usage(), *filter(None, [self.pod_usage_query()])]

    def pod_usage_query(self) -> str | None:
        """It only helps to choose victims, so it is not asked unless something evicts."""
        evicts = any((each.on_breach or self.on_breach) == "evict" for _, each in self.sources())
        return self.pod_usage if evicts and self.pod_usage else None

    def named_queries(self) -> list[tuple[str, str]]:
        tolerances = ((name, each.tolerance_query) for name, each in self.cluster_metrics.items())
        pairs = [*((name, source.query) for name, source in self.sources()), *tolerances]
        return list(dict.fromkeys((name, query) for name, query in pairs if query))

    def is_auto(self, source: Metric | Budget) -> bool:
        own = source.impact is _AUTO or source.impact is _AUTO_ON_BUDGET
        return bool(
            self.in_flight.window and (own or (self.in_flight.impact and not source.impact))
        )

    def has_auto(self) -> bool:
        return any(self.is_auto(source) for _, source in self.sources())

    def window_of(self, impact: FlatImpact | None) -> float:
        """How long a pod counts toward a metric; 0 for a metric that is not projected."""
        if impact is None or not self.in_flight.window:
            return 0.0
        return self.in_flight.window if impact.window is None else impact.window

    def max_age_of(self, source: Source) -> float:
        return self.max_age if source.max_age is None else source.max_age

    def holds_without(self, source: Source) -> bool:
        return (source.on_outage or self.on_outage) == "hold"


@dataclass(frozen=True)
class Config:
    args: Args
    stages: Stages


def parse_config(text: str, name: str) -> Config:
    file = ConfigFile.parse(text, name)
    stages, args, at = find_profile(file)
    return Config(file.read(Args, args, at), stages)


def without_credentials(url: str) -> str:
    return re.sub(r"^([a-zA-Z]+://)?[^/?#]*@", r"\1", url).partition("?")[0]
