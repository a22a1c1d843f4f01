"""HappyEdge's names on pods and nodes. The webhook imports this, so it must not need numpy."""

import math
import re
from collections.abc import Mapping

DEFAULT_SCHEDULER_NAME = "happy-edge-scheduler"
GROUP_LABEL = "happyedge.io/group"
WEIGHT_PREFIX = "happyedge.io/weight-"
DECISION = "berth.dev/decision"

_DECIMAL = re.compile(r"\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def parse_weight(text: str | None) -> float | None:
    """A finite decimal of 0 or more; None for anything else."""
    if text is None or not _DECIMAL.fullmatch(text.strip()):
        return None
    weight = float(text)
    return weight if math.isfinite(weight) else None


def weights_of(annotations: Mapping[str, str] | None) -> dict[str, float]:
    """A pod's valid weights, by metric. For an invalid one the configured weight applies."""
    return {
        key.removeprefix(WEIGHT_PREFIX): weight
        for key, text in (annotations or {}).items()
        if key.startswith(WEIGHT_PREFIX) and (weight := parse_weight(text)) is not None
    }
