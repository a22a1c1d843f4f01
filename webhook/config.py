"""The webhook's config file.

Profiles are held to the API server's own validation, since a bad one would fail every pod that
used it, with a message that does not mention Berth.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import NAME_RULE, Json, dig, is_label_key, is_name, is_subdomain
from kube.selectors import PREFERRED, REQUIRED
from kube.validators import KEY_RULE, LabelKey, LabelSelector, LabelValue, NodeExpression, must
from runtime.configfile import ConfigFile, Section
from runtime.errors import quote
from webhook.rules.merge import MAX_TERMS, spread_identity
from webhook.rules.model import Placement, Settings

_Name = Annotated[str, must(is_name, f"a name; use {NAME_RULE}")]
_Subdomain = Annotated[
    str, must(is_subdomain, "a valid name; use lower-case letters, digits, '-' and '.'")
]


class _FieldExpression(Section):
    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: list[_Subdomain] = Field(min_length=1, max_length=1)


class _Term(Section):
    match_expressions: list[NodeExpression] = Field(default_factory=list)
    match_fields: list[_FieldExpression] = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.match_expressions or self.match_fields):
            raise ValueError("an empty term matches no node; add matchExpressions, or remove it")
        return self


class _Required(Section):
    node_selector_terms: list[_Term] = Field(min_length=1, max_length=MAX_TERMS)


class _Preference(Section):
    weight: int = Field(ge=1, le=100)
    preference: _Term


class _NodeAffinity(Section):
    required: _Required | None = Field(
        default=None, alias="requiredDuringSchedulingIgnoredDuringExecution"
    )
    preferred: list[_Preference] = Field(
        default_factory=list, alias="preferredDuringSchedulingIgnoredDuringExecution"
    )


class _Toleration(Section):
    key: Annotated[str, must(lambda text: not text or is_label_key(text), KEY_RULE)] = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = Field(default=None, gt=-(2**63), lt=2**63)

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.operator == "Exists" and self.value:
            raise ValueError(f"Exists takes no value; remove {quote(self.value)}, or use Equal")
        if self.operator == "Equal" and not self.key:
            raise ValueError("there is no key; add one, or use operator: Exists")
        if self.toleration_seconds is not None and self.effect != "NoExecute":
            raise ValueError("tolerationSeconds only applies to NoExecute; add effect: NoExecute")
        return self


class _Spread(Section):
    max_skew: int = Field(ge=1, lt=2**31)
    topology_key: LabelKey
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: list[LabelKey] = Field(default_factory=list)
    min_domains: int | None = Field(default=None, ge=1, lt=2**31)
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        selector = self.label_selector
        if selector is None:
            raise ValueError(
                "without a labelSelector no pod is counted; add one, "
                "or labelSelector: {} with matchLabelKeys"
            )
        selected = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
        if both := selected.intersection(self.match_label_keys):
            raise ValueError(f"{min(both)} is in labelSelector and matchLabelKeys; keep one")
        if self.min_domains and self.when_unsatisfiable != "DoNotSchedule":
            raise ValueError("minDomains only applies to DoNotSchedule; remove it")
        return self


class _Profile(Section):
    node_affinity: _NodeAffinity | None = None
    tolerations: list[_Toleration] = Field(default_factory=list)
    topology_spread_constraints: list[_Spread] = Field(default_factory=list)

    @model_validator(mode="after")
    def _spread_is_distinct(self) -> Self:
        spread = self.placement("").spread
        if len({spread_identity(each) for each in spread}) < len(spread):
            raise ValueError("two spread constraints share a topologyKey and mode; keep one")
        return self

    def placement(self, name: str) -> Placement:
        data: Json = self.model_dump(by_alias=True, exclude_unset=True)
        return Placement(
            name,
            required=dig(data, "nodeAffinity", REQUIRED, "nodeSelectorTerms") or (),
            preferred=dig(data, "nodeAffinity", PREFERRED) or (),
            tolerations=data.get("tolerations", ()),
            spread=data.get("topologySpreadConstraints", ()),
        )


class _Config(Section):
    scheduler_name: _Subdomain = DEFAULT_SCHEDULER_NAME
    require_grant: bool = False
    metrics: list[str] | None = None
    gate: bool = True
    engine: Literal["lightweight", "kube-scheduler"] = "lightweight"
    profiles: dict[_Name, _Profile] = Field(default_factory=dict)


def parse_settings(text: str, name: str) -> Settings:
    file = ConfigFile.parse(text, name)
    config = file.read(_Config, file.data)
    profiles = {key: profile.placement(key) for key, profile in config.profiles.items()}
    return Settings(
        scheduler_name=config.scheduler_name,
        require_grant=config.require_grant,
        profiles=profiles,
        metrics=config.metrics,
        has_gate=config.gate,
        leaves_binding=config.engine == "kube-scheduler",
    )
