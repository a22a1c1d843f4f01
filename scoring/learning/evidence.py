"""What is known of the templates on one row, and the figures that are drawn from that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scoring.learning.device_rises import Risen
from scoring.learning.pod_series import Drawn
from scoring.learning.shapes import Response, Room
from scoring.model.arrays import Floats
from scoring.model.pod_info import PodInfo


class Template(NamedTuple):
    name: str
    pod: PodInfo
    pool: int
    size: float
    """In its pool's cores or devices."""
    lacks_requests: bool
    cores: Drawn | None


class Figures(NamedTuple):
    """One row's part of a `Demand`."""

    lasting: Floats
    likely: Floats
    least: Floats
    most: Floats
    took: float


class Evidence(NamedTuple):
    """About one row. The mappings are by template."""

    is_budget: bool
    is_by_hand: bool
    parts: Mapping[str, Drawn]
    responses: Mapping[str, Response]
    risen: Mapping[str, Risen]
    pools: Sequence[Response]
    cautious: Floats
    likely: Floats
    """These two are pools by resources: the impact on the node that a pool's pods usually get."""
    room: Room
    steepening: float
    """How much of a margin for steeper curves the figure for a core has in it already."""

    def charge_of(self, figure: Floats, template: Template) -> float:
        """On the usual node."""
        return float(figure @ self.cautious[template.pool])
