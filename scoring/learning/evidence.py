"""What is known of the templates on one row, and the figures that are drawn from that."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scoring.learning.device_rises import Risen
from scoring.learning.drawn import Drawn, Seen
from scoring.learning.response import Response
from scoring.learning.waves import Room
from scoring.model.arrays import Floats
from scoring.model.pod_info import PodInfo


class Template(NamedTuple):
    name: str
    pod: PodInfo
    pool: int
    size: float
    """In its pool's cores or devices."""
    lacks_requests: bool
    cores: Seen | None


class Figures(NamedTuple):
    """One row's part of a `Demand`."""

    lasting: Floats
    likely: Floats
    least: Floats
    most: Floats
    took: float


class Price(NamedTuple):
    """By resource: one row's impact, on the mean of some nodes."""

    cautious: Floats
    likely: Floats


class Evidence(NamedTuple):
    """About one row. The mappings are by template."""

    is_budget: bool
    is_by_hand: bool
    parts: Mapping[str, Drawn]
    responses: Mapping[str, Response]
    risen: Mapping[str, Risen]
    pools: Sequence[Response]
    usual_prices: Sequence[Price]
    """By pool: on the nodes that its pods usually get."""
    prices_of_parts: Mapping[str, Price]
    """On the nodes where a template's parts were measured."""
    room: Room
    has_a_first_window_margin: bool
    steepening: float
    """How much of a margin for steeper curves the figure for a core has in it already."""

    def charge_of(self, figure: Floats, template: Template) -> float:
        """On the usual node."""
        return float(figure @ self.usual_prices[template.pool].cautious)
