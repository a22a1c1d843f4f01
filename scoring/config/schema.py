"""The scorer's config: HappyEdge's `args`, alone or inside a KubeSchedulerConfiguration."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kube.objects import is_label_key
from runtime.configfile import ConfigFile, Section
from runtime.durations import parse_duration
from runtime.errors import nearest, quote
from scoring.config.profile import Stages, find_profile


def _positive_duration(value: object) -> float:
    seconds = parse_duration(value)
    if seconds < 0.01:
        raise ValueError(f"{quote(value)} is too short; use 10ms or more")
    return seconds


def _resource_name(name: str) -> str:
    built_in = ("cpu", "memory", "ephemeral-storage")
    if name in built_in or (is_label_key(name) and ("/" in name or name.startswith("hugepages-"))):
        return name
    remedy = nearest(name, built_in) or "cpu, memory, or a full name like nvidia.com/gpu"
    raise ValueError(f"{quote(name)} is not a resource; use {remedy}")


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", name):
        raise ValueError(f"{quote(name)} is not a header's name; use one like X-Scope-OrgID")
    return name


def _secret(value: object) -> SecretStr:
    # These messages leave the value out, because it may be a credential.
    if not isinstance(value, str):
        raise ValueError("this is not text; put it in quotes")
    if not value.strip().isprintable():
        raise ValueError("this holds a line break or a control character; remove it")
    return SecretStr(value.strip())


def _mapping_of_secrets(value: object) -> object:
    if not isinstance(value, dict):
        raise ValueError("this is not a mapping; write key: value lines under it")
    return value


_HoldsSecrets = BeforeValidator(_mapping_of_secrets)
_MayBeBlank = BeforeValidator(lambda value: {} if value is None else value)
_HeaderName = Annotated[str, AfterValidator(_header_name)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
_Interval = Annotated[float, BeforeValidator(_positive_duration)]
_Number = Annotated[float, Field(ge=-1e100, le=1e100)]
_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Secret = Annotated[SecretStr, BeforeValidator(_secret)]
_ByResource = dict[Annotated[str, AfterValidator(_resource_name)], _Number]
OnMissing = Literal["reject", "rankLast"]
OnOutage = Literal["hold", "schedule"]


class ClusterImpact(Section):
    per_pod: _Number = 0.0
    per_request: _ByResource = Field(default_factory=dict)
    window: Duration | None = None


class Impact(ClusterImpact):
    per_node_share: _ByResource = Field(default_factory=dict)


class Source(Section):
    query: _Text
    max_age: Duration | None = None
    on_outage: OnOutage | None = None


class Metric(Source):
    ideal: _Number
    worst: _Number
    weight: float = Field(gt=0)
    limit: bool = True
    impact: Impact | None = None
    node_label: _Text | None = None
    on_missing: OnMissing | None = None

    @field_validator("worst")
    @classmethod
    def _differs_from_ideal(cls, worst: float, info: ValidationInfo) -> float:
        if worst == info.data.get("ideal"):
            raise ValueError(f"{worst:g} equals ideal; set it to the value that refuses a node")
        return worst


class ClusterMetric(Source):
    tolerance: _Number = Field(gt=0)
    impact: ClusterImpact | None = None


class BasicAuth(Section):
    username: _Text
    password: _Secret | None = None
    password_file: _Text | None = None

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if (self.password is None) == (self.password_file is None):
            raise ValueError("give exactly one of password and passwordFile")
        return self


class Connection(Section):
    timeout: _Interval = 10.0
    ca_file: _Text | None = None
    bearer_token_file: _Text | None = None
    basic_auth: Annotated[BasicAuth | None, _HoldsSecrets] = None
    headers: Annotated[dict[_HeaderName, _Secret], _HoldsSecrets] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.bearer_token_file and self.basic_auth:
            raise ValueError("bearerTokenFile and basicAuth are both set; keep one")
        return self


class InFlight(Section):
    window: Duration = 60.0


class Args(Section):
    prometheus_url: _Text = Field(alias="prometheusURL", repr=False)
    prometheus: Annotated[Connection, _HoldsSecrets] = Connection()
    scrape_interval: _Interval = 15.0
    post_bind_delay: Duration = 0.0
    metrics: dict[str, Metric] = Field(default_factory=dict)
    cluster_metrics: dict[str, ClusterMetric] = Field(default_factory=dict)
    groups: dict[str, Annotated[dict[str, Metric], _MayBeBlank]] = Field(default_factory=dict)
    in_flight: InFlight = InFlight()
    node_label: _Text | None = None
    on_missing: OnMissing = "reject"
    max_age: Duration = 120.0
    on_outage: OnOutage = "hold"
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

    def sources(self) -> list[tuple[str, Metric | ClusterMetric]]:
        return [*self.node_metrics(), *self.cluster_metrics.items()]

    def queries(self) -> list[str]:
        return list(dict.fromkeys(source.query for _, source in self.sources()))

    def window_of(self, impact: ClusterImpact | None) -> float:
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
