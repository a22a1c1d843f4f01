"""What can be wrong with a meter, and the words for it."""

from enum import Enum
from typing import NamedTuple

from kube.objects import Json
from scoring.readings.meters import Meter


class Kind(Enum):
    """Each value is a metric's label."""

    OLD = "old"
    STUCK = "stuck"
    SILENT = "silent"
    IMPOSSIBLE = "impossible"
    DOUBLED = "doubled"


class Fault(NamedTuple):
    kind: Kind
    meter: Meter
    value: float
    """What it reads, or for a silent one, what it last did."""
    since: float
    """By Berth's clock."""

    @property
    def place(self) -> str:
        """Empty for a query's only series."""
        return self.meter.place

    def words(self, now: float) -> str:
        age = f"{now - self.since:.0f}s"
        match self.kind:
            case Kind.OLD:
                return f"Its newest sample is {age} old. Check its exporter, and the scrape."
            case Kind.STUCK:
                return (
                    f"It has stood at {self.value:g} for {age}, though it used to move. "
                    "Pods that started since stay in flight. Check the meter."
                )
            case Kind.SILENT:
                return (
                    f"Its series is gone from the sum, and is taken to be {self.value:g} still. "
                    "If its node is off, delete the node or taint it out-of-service."
                )
            case Kind.IMPOSSIBLE:
                return (
                    f"It reads {self.value:.10g}, which no load could explain. "
                    "Check the sensor, and that the config is in its unit."
                )
            case Kind.DOUBLED:
                return "It is in the sum twice, and nothing is shed for that. Select one job."

    def report(self, metric: str, now: float, *, with_names: bool) -> Json:
        return {
            "metric": metric,
            "place": self.place if with_names else self.meter.node or "",
            "kind": self.kind.value,
            "message": self.words(now),
        }
