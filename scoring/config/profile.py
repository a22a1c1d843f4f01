"""Finding HappyEdge in a KubeSchedulerConfiguration: its `args`, and the stages switched on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, field_validator

from kube.objects import dig
from runtime.configfile import ConfigFile, Location, Section
from runtime.errors import nearest, quote

_PLUGIN = "HappyEdge"
_KIND = "KubeSchedulerConfiguration"
_EXTENSION_POINTS = (
    *("preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind", "multiPoint"),
)


@dataclass(frozen=True)
class Stages:
    budgets: bool = True
    limits: bool = True
    ranking: bool = True
    cooldown: bool = True
    preferences: dict[str, float] = field(default_factory=lambda: {"*": 1})


def find_profile(file: ConfigFile) -> tuple[Stages, Any, Location]:
    """The stages, the `args` mapping, and where in the file that mapping is."""
    if file.data.get("kind") != _KIND and "profiles" not in file.data:
        return Stages(), file.data, ()
    found = list(_plugin_configs(file))
    if len(found) != 1:
        file.note(
            ["profiles"],
            f"{len(found)} pluginConfig entries are named {_PLUGIN}; there must be exactly one",
        )
        raise file.failure()
    [entry] = found
    profile = file.check(_Profile, entry.profile, entry.profile_at) or _Profile()
    return _stages_of(profile), {} if entry.args is None else entry.args, entry.args_at


class _PluginConfig(NamedTuple):
    profile: Any
    profile_at: Location
    args: Any
    args_at: Location


def _plugin_configs(file: ConfigFile) -> Iterator[_PluginConfig]:
    for index, profile in enumerate(_as_list(file.data.get("profiles"))):
        for position, entry in enumerate(_as_list(dig(profile, "pluginConfig"))):
            if dig(entry, "name") == _PLUGIN:
                yield _PluginConfig(
                    profile=profile,
                    profile_at=("profiles", index),
                    args=entry.get("args"),
                    args_at=("profiles", index, "pluginConfig", position, "args"),
                )


def _stages_of(profile: "_Profile") -> Stages:
    ranking_weight = profile.weight("score")
    other_plugins = profile.named("score") - {_PLUGIN}
    return Stages(
        budgets=profile.weight("preFilter") > 0,
        limits=profile.weight("filter") > 0,
        ranking=ranking_weight > 0,
        cooldown=profile.weight("postBind") > 0,
        preferences={
            name: profile.weight("score", name, default=1) / (ranking_weight or 1)
            for name in {*other_plugins, "*"}
        },
    )


class _Plugin(Section, extra="ignore"):
    name: str
    weight: int = Field(default=0, ge=0, lt=2**31)

    @field_validator("name")
    @classmethod
    def _is_not_misspelt(cls, name: str) -> str:
        if name != _PLUGIN and nearest(name, [_PLUGIN]):
            raise ValueError(f"{quote(name)} is unknown; use {_PLUGIN}")
        return name


class _Lists(Section):
    enabled: list[_Plugin] = Field(default_factory=list)
    disabled: list[_Plugin] = Field(default_factory=list)


def _point(name: str) -> str:
    if name not in _EXTENSION_POINTS:
        remedy = nearest(name, _EXTENSION_POINTS) or " or ".join(_EXTENSION_POINTS)
        raise ValueError(f"unknown key; did you mean {remedy}?")
    return name


class _Profile(Section, extra="ignore"):
    plugins: dict[Annotated[str, AfterValidator(_point)], _Lists | None] = Field(
        default_factory=dict
    )

    def named(self, point: str) -> set[str]:
        return {p.name for each in self._lists(point) for p in (*each.enabled, *each.disabled)}

    def weight(self, point: str, plugin: str = _PLUGIN, default: int = 0) -> int:
        """0 for a plugin that is off."""
        for lists in self._lists(point):
            weights = {each.name: each.weight or 1 for each in lists.enabled}
            if plugin in weights:
                return weights[plugin]
            if any(each.name in (plugin, "*") for each in lists.disabled):
                return 0
        return default

    def _lists(self, point: str) -> list[_Lists]:
        """The point's own lists beat `multiPoint`."""
        return list(filter(None, [self.plugins.get(point), self.plugins.get("multiPoint")]))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
