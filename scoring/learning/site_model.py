"""The regression for a budget that has one series for each site.

Its row is the site, and each hardware class's use there is a feature.
"""

from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU, site_gains
from scoring.learning.metric_model import (
    CAUTION_FOR_A_BUDGET,
    NOT_COVERED,
    USUAL_LAG_OF_A_BUDGET,
    Estimate,
    MetricModel,
    Problem,
    Readings,
)
from scoring.learning.node_load import NodeLoad
from scoring.model.arrays import LARGEST, Floats, Ints

# Of a site's nodes, this share may lack a reading of their use.
_MOST_UNSEEN = 0.1


class Sites(NamedTuple):
    """How a budget's nodes make up its readings."""

    site_of: Ints
    """By node: its site's position among the keys, or NOT_COVERED."""
    sizes: Floats
    """By node and resource: a node's size over that of its class, since classes share numbers."""


class SiteModel(MetricModel):
    """One group, in which each class's resources in turn are the features."""

    usual_lag = USUAL_LAG_OF_A_BUDGET
    caution = CAUTION_FOR_A_BUDGET
    _span = 1.0
    """The largest site's, as last known."""

    def observe(self, readings: Readings, sites: Sites, load: NodeLoad) -> Estimate:
        classes, resources = readings.guess.shape
        self._span = min(readings.spans.max(initial=0), LARGEST) or self._span
        guess = readings.guess
        problem = Problem(
            groups=np.zeros(len(readings.keys), np.int64),
            uses=_use_by_site(load, sites, len(readings.keys), classes),
            guess=guess.reshape(1, -1),
            spans=np.array([self._span]),
        )
        self._learn(readings, load.smoothed, problem)

        as_one_class = (guess[..., np.newaxis] * np.eye(resources)).reshape(guess.size, resources)
        pooled = self._fitted(self._regression.pooled(as_one_class), np.ones((1, resources)))
        most_nodes = np.bincount(sites.site_of[sites.site_of != NOT_COVERED]).max(initial=1)
        span_per_node = problem.spans / most_nodes
        return Estimate(
            gains=site_gains(
                self._fit,
                pooled,
                guess,
                span_per_node,
                self._regression.observations,
                is_by_use=load.is_by_use,
            ),
            steepening=np.ones(classes),
            flattening=np.ones(classes),
            points=[
                self._points_of(0, class_number * resources + CPU)
                for class_number in range(classes)
            ],
        )


def _use_by_site(load: NodeLoad, sites: Sites, count: int, classes: int) -> Floats:
    """Lags by sites by features. NaN for a site where too many nodes' use is not known."""
    lags, _, resources = load.changes.shape
    is_covered = sites.site_of != NOT_COVERED
    site_of = sites.site_of[is_covered]
    by_node = (load.changes * sites.sizes)[:, is_covered].swapaxes(0, 1)
    sums = np.zeros((count, classes, lags, resources))
    np.add.at(sums, (site_of, load.class_of[is_covered]), np.nan_to_num(by_node))

    is_unseen = np.isnan(by_node[:, 0]).any(axis=1)
    unseen = np.bincount(site_of[is_unseen], minlength=count)
    sums[unseen > _MOST_UNSEEN * np.bincount(site_of, minlength=count)] = np.nan
    return sums.transpose(2, 0, 1, 3).reshape(lags, count, classes * resources)
