"""The annotations and labels that Berth reads and writes."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence

from runtime.errors import nearest, quote

DEFAULT_SCHEDULER_NAME = "happy-edge-scheduler"
GROUP_LABEL = "happyedge.io/group"
WEIGHT_PREFIX = "happyedge.io/weight-"
WORKLOAD_CLASS = "joulie.io/workload-class"
POWER_PROFILE = "joulie.io/power-profile"
PROJECT = "pergola.cloud/project"
STAGE = "pergola.cloud/stage"
STAGE_TYPE = "pergola.cloud/stage-type"
BUILD = "pergola.cloud/build"
SCHEDULE = "happyedge.io/schedule"
PROFILE = "berth.dev/profile"
INJECT = "berth.dev/inject"
EVICT = "berth.dev/evict"
THROTTLE = "berth.dev/throttle"
GATE = "berth.dev/gate"
GANG = "berth.dev/gang"
GANG_SIZE = "berth.dev/gang-size"
# On a pod that the gate has let through.
RELEASED = "berth.dev/released"
DECISION = "berth.dev/decision"
# On a throttled pod, and on a Job that shedding has suspended.
THROTTLED = "berth.dev/throttled"
SUSPENDED = "berth.dev/suspended"
# On the leader's Lease.
ACCOUNTS = "berth.dev/accounts"
# Shedding's events: their reasons, their action, and their annotations.
BREACHED = "Breached"
EVICTED = "Evicted"
RELIEVING = "Relieving"
BREACH_METRIC = "berth.dev/metric"
BREACH_PLACE = "berth.dev/place"

_CLASSES = ("performance", "eco", "standard", "best-effort")
_CLASS_SPELLINGS = (WORKLOAD_CLASS, POWER_PROFILE)
_SWITCH = ("true", "false")
FIXED_VALUES = {
    WORKLOAD_CLASS: _CLASSES,
    POWER_PROFILE: _CLASSES,
    STAGE_TYPE: ("dev", "qa", "prod"),
    BUILD: _SWITCH,
    SCHEDULE: _SWITCH,
    INJECT: _SWITCH,
    EVICT: _SWITCH,
    GATE: _SWITCH,
}
KEYS = frozenset([*FIXED_VALUES, PROJECT, STAGE, PROFILE, THROTTLE, GANG, GANG_SIZE])
_DECIMAL = re.compile(r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def parse_weight(text: str | None) -> float | None:
    """A finite decimal of 0 or more; None for anything else."""
    if text is None or not _DECIMAL.fullmatch(text.strip()):
        return None
    weight = float(text)
    return weight if math.isfinite(weight) else None


def parse_percentage(text: str) -> float | None:
    """As a share. None for anything but a decimal and a percent sign."""
    number, sign, rest = text.partition("%")
    percent = parse_weight(number) if sign and not rest.strip() else None
    return None if percent is None else percent / 100


def throttle_share(text: str | None) -> float | None:
    """Of its request, that a pod may be cut to. None where it declines, or makes no sense."""
    share = parse_percentage(text or "")
    return share if share and share <= 1 else None


def weights_of(annotations: Mapping[str, str] | None) -> dict[str, float]:
    """A pod's valid weights, by metric. For an invalid one the configured weight applies."""
    return {
        key.removeprefix(WEIGHT_PREFIX): weight
        for key, text in (annotations or {}).items()
        if key.startswith(WEIGHT_PREFIX) and (weight := parse_weight(text)) is not None
    }


def unknown_weights(keys: Iterable[str], metrics: Sequence[str]) -> list[str]:
    """A warning for each weight that names none of these. Only ten, as fuzzy matching is slow."""
    names = (key.removeprefix(WEIGHT_PREFIX) for key in keys)
    warnings = []
    for name in itertools.islice((each for each in names if each not in metrics), 10):
        remedy = f"Use one of: {', '.join(metrics)}." if metrics else "Berth ranks by none."
        if near := nearest(name, metrics):
            remedy = f"Did you mean {quote(WEIGHT_PREFIX + near)}?"
        warnings.append(f"The weight for {quote(name)} has no effect: it is no metric. {remedy}")
    return warnings


def is_berths(key: str) -> bool:
    return key in KEYS or key.startswith(WEIGHT_PREFIX)


def spellings_of(key: str) -> tuple[str, ...]:
    return _CLASS_SPELLINGS if key in _CLASS_SPELLINGS else (key,)


def normalised(key: str, text: str) -> str:
    return text.strip().lower() if key in FIXED_VALUES or key == THROTTLE else text.strip()
