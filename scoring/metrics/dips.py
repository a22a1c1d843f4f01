"""Which pods have paused, from a query that has a series for each pod."""

from collections.abc import Mapping
from typing import NamedTuple

# Of a pod's recent peak. A smaller fall is its usual wobble.
_PAUSED_BELOW = 0.8


class _Peak(NamedTuple):
    value: float
    at: float
    """When it was last near that."""


class Dips:
    def __init__(self) -> None:
        self._peaks: dict[str, _Peak] = {}

    def note(self, values: Mapping[str, float], now: float, warm_up: float) -> dict[str, float]:
        """By pod: how far it is below where it has been within `warm_up`. Most have no entry."""
        if not values:
            return {}  # The query is failing, and the peaks may be wanted again.
        before = self._peaks
        self._peaks = {}
        dips = {}
        for pod, value in values.items():
            peak = before.get(pod)
            if peak and value < _PAUSED_BELOW * peak.value and now - peak.at < warm_up:
                self._peaks[pod] = peak
                dips[pod] = peak.value - value
            elif peak and _PAUSED_BELOW * peak.value <= value < peak.value:
                self._peaks[pod] = _Peak(value=peak.value, at=now)
            else:
                self._peaks[pod] = _Peak(value=value, at=now)
        return dips
