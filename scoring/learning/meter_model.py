"""The regression for a budget that only sums its nodes' own meters. It has a row for each node."""

from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU, memory_beside_cpu
from scoring.learning.metric_model import (
    CAUTION_FOR_A_BUDGET,
    NOT_COVERED,
    USUAL_LAG_OF_A_BUDGET,
    Estimate,
    Readings,
)
from scoring.learning.node_load import NodeLoad
from scoring.learning.node_model import NodeModel
from scoring.model.arrays import Floats, Ints, ratio

# The nodes that a wave favours take this many times their even part of it.
_UNEVENNESS = 2.0
# As a share of a node. Even at a full site, pods come in place of those that end.
_LEAST_WAVE = 0.2


class Headrooms(NamedTuple):
    """Of one budget."""

    by_site: Floats
    site_of: Ints
    """By node: its site's position, or NOT_COVERED."""


class MeterModel(NodeModel):
    """For the nodes' own meters under a budget's sum."""

    usual_lag = USUAL_LAG_OF_A_BUDGET
    caution = CAUTION_FOR_A_BUDGET

    def observe_under(self, headrooms: Headrooms, readings: Readings, load: NodeLoad) -> Estimate:
        """A budget adds up all nodes, so the steeper gain holds only for its share of them.

        The likely gain goes by the nodes that are heavily loaded now, and the cautious one by the
        part of the next wave that could fall on such nodes.
        """
        estimate = self.observe(readings, load)
        steepening = estimate.steepening
        likely = estimate.gains.likely.copy()
        most = estimate.gains.most.copy()

        def steepening_for(heavy_shares: Floats) -> Floats:
            nodes = np.bincount(load.class_of, minlength=len(steepening)).astype(float)
            heavy = np.bincount(load.class_of, heavy_shares, len(steepening)).astype(float)
            return 1 + (steepening - 1) * ratio(heavy, nodes)

        when_light = (likely[:, CPU] / steepening)[load.class_of]
        in_a_wave = steepening_for(_heavy_shares_of_a_wave(load, headrooms, when_light))
        likely[:, CPU] *= steepening_for(load.is_heavy.astype(float)) / steepening
        most[:, CPU] *= in_a_wave / steepening
        gains = estimate.gains._replace(likely=likely, most=most)
        gains = memory_beside_cpu(gains, readings.guess, is_by_use=load.is_by_use)
        return estimate._replace(gains=gains, steepening=in_a_wave)


def _heavy_shares_of_a_wave(load: NodeLoad, headrooms: Headrooms, gains: Floats) -> Floats:
    """By node: of what a wave that takes all the headroom adds to it. `gains` are by node."""
    is_covered = headrooms.site_of != NOT_COVERED
    sites = headrooms.site_of[is_covered]
    when_full = np.bincount(sites, gains[is_covered], len(headrooms.by_site)).astype(float)
    even_rises = ratio(headrooms.by_site, when_full, otherwise=1.0)
    rises = np.ones(len(gains))
    rises[is_covered] = np.clip(_UNEVENNESS * even_rises[sites], _LEAST_WAVE, 1.0)
    # Where the load or the headroom is not known, all of it may be.
    shares: Floats = np.nan_to_num(np.clip(1 - load.until_heavy / rises, 0.0, 1.0), nan=1.0)
    return shares
