"""The scorer's config, with the keys of HappyEdge's `args`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from runtime.configfile import Section
from scoring.config.connection import Connection, checked_url
from scoring.config.fields import (
    Duration,
    HoldsSecrets,
    Interval,
    MayBeQuoted,
    Name,
    Resource,
    Text,
    may_be_blank,
)
from scoring.config.sources import (
    AutoBudgetImpact,
    AutoImpact,
    Budget,
    FlatImpact,
    Metric,
    OnBreach,
    OnMissing,
    OnOutage,
    Source,
)

# `max` counts a series once, however many jobs scrape it. A core that waits draws nothing.
_CPU_USAGE = (
    "sum by (instance) (max by (instance, cpu, mode) "
    '(rate(node_cpu_seconds_total{mode!~"idle|iowait|steal"}[2m])))'
)
_WARM_UP_WINDOWS = 10
_POD_USAGE = (
    "topk(5000, sum by (namespace, pod) (max by (namespace, pod, container) "
    '(rate(container_cpu_usage_seconds_total{container!=""}[2m]))))'
)


class InFlight(Section):
    window: Duration = 60.0
    warm_up: Duration | None = None
    impact: Literal["auto", "none"] | None = None
    usage: dict[Resource, Text] = Field(default_factory=dict)

    @property
    def longest_warm_up(self) -> float:
        if not self.window:
            return 0.0
        return _WARM_UP_WINDOWS * self.window if self.warm_up is None else self.warm_up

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
    evictions_per_minute: Annotated[int, Field(ge=1, le=1000), MayBeQuoted] = 10
    pod_usage: Annotated[str, StringConstraints(strip_whitespace=True)] = _POD_USAGE
    # Plugin arguments in a KubeSchedulerConfiguration may carry their own type.
    api_version: str | None = None
    kind: Literal["HappyEdgeArgs"] | None = None

    @field_validator("prometheus_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        return checked_url(url)

    def criteria(self, group: str | None) -> dict[str, Metric]:
        """The metrics that judge a node of this group."""
        return {**self.metrics, **self.groups.get(group or "", {})}

    def node_metrics(self) -> list[tuple[str, Metric]]:
        sections = (self.metrics, *self.groups.values())
        return [item for section in sections for item in section.items()]

    def metric_names(self) -> list[str]:
        """In the order of their rows. Groups that define the same name share one."""
        return list(dict.fromkeys(name for name, _ in self.node_metrics()))

    def sources(self) -> list[tuple[str, Metric | Budget]]:
        return [*self.node_metrics(), *self.cluster_metrics.items()]

    def queries(self) -> list[str]:
        return list(dict.fromkeys(query for _, query in self.named_queries()))

    def queries_with_usage(self) -> list[str]:
        return [*self.queries(), *self.in_flight.queries().values()]

    def polled_queries(self) -> list[str]:
        by_pod = filter(None, [self.pod_usage_query(), *self.pod_queries()])
        return [*self.queries_with_usage(), *by_pod]

    def pod_usage_query(self) -> str | None:
        """It is not asked unless some budget or limit charges pods, or sheds them."""
        sources = [source for _, source in self.sources()]
        sheds = any((it.on_breach or self.on_breach) in ("throttle", "evict") for it in sources)
        charges = any(each.holds_pods and self.is_projected(each) for each in sources)
        return self.pod_usage if (sheds or charges) and self.pod_usage else None

    def pod_queries(self) -> list[str]:
        return [source.pod_query for _, source in self.sources() if source.pod_query]

    def named_queries(self) -> list[tuple[str, str]]:
        pairs = [(name, source.query) for name, source in self.sources()]
        for name, budget in self.cluster_metrics.items():
            if budget.tolerance_query:
                pairs.append((name, budget.tolerance_query))
        return list(dict.fromkeys(pairs))

    def written_queries(self) -> list[tuple[str, str]]:
        """Each with a name. The default usage queries are left out, which may well give nothing."""
        usage = self.in_flight.usage if self.in_flight.window else {}
        named = [*self.named_queries(), *((f"usage.{name}", each) for name, each in usage.items())]
        pod_usage = self.pod_usage_query()
        if pod_usage and "pod_usage" in self.model_fields_set:
            named.append(("podUsage", pod_usage))
        named += ((f"{name}.podQuery", it.pod_query) for name, it in self.sources() if it.pod_query)
        return named

    def judged_queries(self) -> set[str]:
        """Those whose samples are looked into. A metric that is only ranked can open nothing."""
        held = {source.query for _, source in self.sources() if source.holds_pods}
        tolerances = filter(None, (each.tolerance_query for each in self.cluster_metrics.values()))
        return {*held, *tolerances, *self.in_flight.queries().values()}

    def is_auto(self, source: Metric | Budget) -> bool:
        if not self.in_flight.window:
            return False
        if source.impact is not None:
            return isinstance(source.impact, AutoImpact | AutoBudgetImpact)
        if self.in_flight.impact is not None:
            return self.in_flight.impact == "auto"
        # HappyEdge's cooldown is another way to pace pods, and a config that has one keeps to it.
        return source.holds_pods and not self.post_bind_delay

    def is_projected(self, source: Metric | Budget) -> bool:
        return self.is_auto(source) or self.window_of(source.impact) > 0

    def has_auto(self) -> bool:
        return any(self.is_auto(source) for _, source in self.sources())

    def window_of(self, impact: FlatImpact | None) -> float:
        """How long a pod counts toward a metric; 0 for a metric that is not projected."""
        if impact is None or not self.in_flight.window:
            return 0.0
        return self.in_flight.window if impact.window is None else impact.window

    def max_age_of(self, source: Source) -> float:
        return self.max_age if source.max_age is None else source.max_age

    def max_age_of_query(self, query: str) -> float:
        """The longest, of the sources that share it."""
        names = {name for name, each in self.named_queries() if each == query}
        ages = (self.max_age_of(source) for name, source in self.sources() if name in names)
        return max(ages, default=self.max_age)

    def holds_without(self, source: Source) -> bool:
        if isinstance(source, Budget):
            return source.on_outage != "schedule"
        return (source.on_outage or self.on_outage) == "hold"


@dataclass(frozen=True)
class Config:
    """The settings in force."""

    args: Args
    ranks_by_metrics: bool
    """Otherwise the least allocated node wins."""
    preferences: dict[str, float]
    """Weights of soft rules by name, beside the ranking's 1. `*` scales the others' own."""
