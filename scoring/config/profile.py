"""Finding HappyEdge in a KubeSchedulerConfiguration: its `args`, and the stages switched on."""

from dataclasses import dataclass, field
from typing import Any

from kube.objects import dig
from runtime.configfile import ConfigFile, Location
from runtime.errors import nearest, quote

_PLUGIN = "HappyEdge"
_KIND = "KubeSchedulerConfiguration"
_EXTENSION_POINTS = (
    *("preEnqueue", "queueSort", "preFilter", "filter", "postFilter", "preScore", "score"),
    *("reserve", "permit", "preBind", "bind", "postBind", "multiPoint"),
)
PREFERENCE_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "InterPodAffinity": 2,
    "PodTopologySpread": 2,
}


@dataclass(frozen=True)
class Stages:
    breaker: bool = True
    limits: bool = True
    ranking: bool = True
    cooldown: bool = True
    preferences: dict[str, float] = field(default_factory=lambda: dict(PREFERENCE_WEIGHTS))
    """The weight of each kind of soft preference, beside the ranking's 1. 0 turns it off."""


def find_profile(file: ConfigFile) -> tuple[Stages, Any, Location]:
    """The stages, the `args` mapping, and where in the file that mapping is."""
    if file.data.get("kind") != _KIND and "profiles" not in file.data:
        return Stages(), file.data, ()
    found = [
        (profile, entry.get("args"), ("profiles", index), ("pluginConfig", position, "args"))
        for index, profile in enumerate(_as_list(file.data.get("profiles")))
        for position, entry in enumerate(_as_list(dig(profile, "pluginConfig")))
        if dig(entry, "name") == _PLUGIN
    ]
    if len(found) != 1:
        file.note(
            ["profiles"],
            f"{len(found)} pluginConfig entries are named {_PLUGIN}; there must be exactly one",
        )
        raise file.failure()
    profile, args, at, within = found[0]
    plugins = _Plugins(file, profile.get("plugins"), (*at, "plugins"))
    ranking_weight = plugins.weight("score", _PLUGIN, default=0)
    stages = Stages(
        breaker=plugins.weight("preFilter", _PLUGIN, default=0) > 0,
        limits=plugins.weight("filter", _PLUGIN, default=0) > 0,
        ranking=ranking_weight > 0,
        cooldown=plugins.weight("postBind", _PLUGIN, default=0) > 0,
        preferences={
            name: plugins.weight("score", name, default=weight) / (ranking_weight or 1)
            for name, weight in PREFERENCE_WEIGHTS.items()
        },
    )
    return stages, {} if args is None else args, (*at, *within)


class _Plugins:
    def __init__(self, file: ConfigFile, plugins: Any, at: Location) -> None:
        self._file = file
        self._lists: dict[tuple[str, str], dict[str, int]] = {}
        for point, lists in self._mapping(plugins, _EXTENSION_POINTS, at).items():
            switches = self._mapping(lists, ("enabled", "disabled"), (*at, point))
            for switch, entries in switches.items():
                self._lists[point, switch] = self._weights(entries, (*at, point, switch))

    def weight(self, point: str, plugin: str, *, default: int) -> int:
        """0 for a plugin that is off. The point's own lists beat `multiPoint`."""
        for source in (point, "multiPoint"):
            if weight := self._lists.get((source, "enabled"), {}).get(plugin):
                return weight
            if self._lists.get((source, "disabled"), {}).keys() & {plugin, "*"}:
                return 0
        return default

    def _mapping(self, value: Any, keys: tuple[str, ...], at: Location) -> dict[str, Any]:
        if not isinstance(value, dict):
            if value is not None:
                self._file.note(at, f"{quote(value)} is not a mapping; use {' or '.join(keys)}")
            return {}
        for key in value:
            if key not in keys:
                remedy = nearest(key, keys) or " or ".join(keys)
                self._file.note([*at, key], f"unknown key; did you mean {remedy}?")
        return value

    def _weights(self, entries: Any, at: Location) -> dict[str, int]:
        if not isinstance(entries, list | None):
            self._file.note(at, f"{quote(entries)} is not a list; write - name: {_PLUGIN}")
        weights = {}
        for index, entry in enumerate(_as_list(entries)):
            name, weight = dig(entry, "name"), dig(entry, "weight") or 1
            if not isinstance(name, str):
                self._file.note([*at, index], f"no plugin is named; write - name: {_PLUGIN}")
            elif name != _PLUGIN and nearest(name, [_PLUGIN]):
                self._file.note([*at, index, "name"], f"{quote(name)} is unknown; use {_PLUGIN}")
            elif type(weight) is not int or not 0 < weight < 2**31:
                self._file.note([*at, index, "weight"], f"{quote(weight)} is invalid; use 1 to 100")
            else:
                weights[name] = weight
        return weights


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
