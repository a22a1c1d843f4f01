"""All that follows from a config and a fleet."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from scoring.config.breaches import responses_of
from scoring.config.budgets import sites_of
from scoring.config.criteria import cells_of, criteria_of
from scoring.config.impact import impact_of, unit_of
from scoring.config.schema import Config
from scoring.model.arrays import Floats
from scoring.model.fleet import Fleet, Node
from scoring.model.hardware import hardware_class_of, resources_of


class View:
    def __init__(self, config: Config, nodes: Iterable[Node]) -> None:
        args = config.args
        self.config = config
        self.fleet = Fleet(nodes)
        self.cells = cells_of(args, self.fleet)
        self.criteria = criteria_of(config, self.fleet, self.cells)
        self.budgets = sites_of(args.cluster_metrics, self.fleet)
        self.responses = responses_of(args, self.criteria, self.cells)
        self.impact = impact_of(args, self.fleet, self.cells)
        """As configured."""

    @cached_property
    def hardware_classes(self) -> list[str]:
        """By node."""
        return [hardware_class_of(node) for node in self.fleet.nodes]

    @cached_property
    def resources(self) -> list[str]:
        """Those whose impact is learnt."""
        return resources_of(self.fleet, self.config.args.in_flight.queries())

    @cached_property
    def units(self) -> Floats:
        """A column, by resource: how much of a request makes one core, GiB or device."""
        return np.array([[unit_of(name)] for name in self.resources], float)

    @cached_property
    def sizes(self) -> Floats:
        """Nodes' capacity in those units, by resource and node."""
        return np.array([self.fleet.capacity(name) for name in self.resources]) / self.units
