"""What a millicore of a pod's CPU adds to each account that may throttle it."""

from scheduler.shedding.overloads import Overload
from scheduler.shedding.step import Step
from scheduler.shedding.throttling.dials import Dial
from scoring.model.account import AccountKey
from scoring.model.draw import MILLICORES_IN_A_CORE
from scoring.model.impact import BASIC_RESOURCES, CPU_ENTRY
from scoring.model.publication import OnBreach

# With no figure for CPU, all that is requested there is taken to draw this share of a span.
_GUESSED_SHARE = 0.5


class Slopes:
    """For one step."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._has_covering_devices = bool(step.snapshot.impact.covers_the_pod.any())
        self._guesses: dict[AccountKey, float] = {}
        self._throttling: dict[int, list[Overload]] = {}
        """By column: its accounts that throttle."""

    def of(self, dial: Dial, overload: Overload) -> float:
        """0 where a device's figure covers the pod: its CPU is then not what draws."""
        impact = self._step.snapshot.impact
        requests = self._step.snapshot.demand_of(dial.pod).requests
        if (
            self._has_covering_devices
            and impact.covers_the_pod[requests > 0, overload.demand_row].any()
        ):
            return 0.0
        slope = overload.sign * overload.impact.item(CPU_ENTRY, dial.column)
        if slope:
            return max(slope, 0.0)
        devices = slice(len(BASIC_RESOURCES), None)
        is_a_devices = bool(requests[devices] @ overload.impact[devices, dial.column])
        return 0.0 if is_a_devices else self._guess(overload)

    def around(self, dial: Dial) -> list[tuple[Overload, float]]:
        """The accounts on its node that throttle, and that it has a slope in."""
        if dial.column not in self._throttling:
            covering = self._step.overloads.covering(dial.column)
            self._throttling[dial.column] = [
                each for each in covering if each.on_breach >= OnBreach.THROTTLE
            ]
        slopes = ((each, self.of(dial, each)) for each in self._throttling[dial.column])
        return [(each, slope) for each, slope in slopes if slope > 0]

    def _guess(self, overload: Overload) -> float:
        if overload.key not in self._guesses:
            requested = sum(
                pod.requests["cpu"] if pod.requests_cpu else MILLICORES_IN_A_CORE
                for pod, _ in self._step.pods_at(overload)
            )
            span = overload.span if overload.span > 0 else 1.0
            self._guesses[overload.key] = _GUESSED_SHARE * span / max(requested, 1)
        return self._guesses[overload.key]
