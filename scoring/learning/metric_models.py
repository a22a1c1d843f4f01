"""The regression problem for one node metric, and for one budget.

A node metric has a row for each node, and is fitted by hardware class. A budget has one series for
each site, so its row is the site, and each class's use there is a feature. Both assume that the
nodes of a class are alike. The noise is estimated from the rows whose use stood still.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import (
    CPU,
    Gains,
    across_loads,
    memory_beside_cpu,
    node_gains,
    site_gains,
)
from scoring.learning.changes import ChangeFilter, Pace
from scoring.learning.node_load import NodeLoad
from scoring.learning.regression import Fit, Regression
from scoring.learning.skew import Skew
from scoring.model.arrays import LARGEST, Floats, Ints, ratio

NOT_COVERED = -1
# As a share of a node: a smaller change may be only the error of measuring use.
_LEAST_CHANGE = 0.01
# In spans: a reading's error before any is seen, and the least that it is ever taken to be.
_USUAL_NOISE = 0.002
_LEAST_NOISE = _USUAL_NOISE / 10
# Of a site's nodes, this share may lack a reading of their use.
_MOST_UNSEEN = 0.1
_POINTS_KEPT = 60
# A node metric's groups: each class has a lightly and a heavily loaded one.
_LOAD_LEVELS = 2
_USUAL_LAG_OF_A_BUDGET = 0.25
# A burst is charged the sum of many bounds, which are seldom all reached at once.
_CAUTION_FOR_A_BUDGET = 1.4
# The nodes that a wave favours take this many times their even part of it.
_UNEVENNESS = 2.0
# As a share of a node. Even at a full site, pods come in place of those that end.
_LEAST_WAVE = 0.2


class Readings(NamedTuple):
    """One metric by node, or one budget by site. Higher is worse, and missing is NaN."""

    keys: Sequence[Hashable]
    values: Floats
    spans: Floats
    guess: Floats
    """The first, by class and resource."""
    share: float = 1.0
    """Of its span, that one reading usually deals in."""


class Sites(NamedTuple):
    """How a budget's nodes make up its readings."""

    site_of: Ints
    """By node: its site's position among the keys, or NOT_COVERED."""
    sizes: Floats
    """By node and resource: a node's size over that of its class, since classes share numbers."""


class Headrooms(NamedTuple):
    """Of one budget."""

    by_site: Floats
    site_of: Ints
    """As in `Sites`."""


class Estimate(NamedTuple):
    gains: Gains
    steepening: Floats
    """By class: the gain for CPU over that at a light load, where a heavy one has been steeper."""
    points: list[Floats]
    """By class, for the page's plots: recent lagged changes in CPU, and the metric's."""


class _Problem(NamedTuple):
    groups: Ints
    """By row."""
    uses: Floats
    """Lags by rows by features."""
    guess: Floats
    """By group and feature."""
    spans: Floats
    """By group."""


class MetricModel:
    usual_lag: float
    """In windows."""
    caution: float
    """In standard errors."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._filter = ChangeFilter(pace)
        self._regression = Regression(usual_lag=self.usual_lag, caution=self.caution)
        self._skew = Skew()
        self._moving_groups = np.zeros(0, np.int64)
        self._noises = deque([_USUAL_NOISE], maxlen=_POINTS_KEPT)
        self._points: dict[int, deque[Floats]] = defaultdict(lambda: deque(maxlen=_POINTS_KEPT))

    def _learn(self, readings: Readings, smoothed: int, problem: _Problem) -> None:
        groups, uses, guess, spans = problem
        changes = self._filter.observe(readings.keys, readings.values, readings.spans, smoothed)
        # By row, under the shortest lag or the longest.
        change_in_use = np.abs(uses[[0, -1]]).sum(axis=2).max(axis=0)

        is_idle = changes.has_moved & (change_in_use < _LEAST_CHANGE)
        if is_idle.any():
            in_spans = changes.amounts / spans[groups]
            self._noises.append(np.sqrt(np.mean(in_spans[is_idle] ** 2)))

        # A still reading is a stuck sensor's, unless it lasts and load is not known to move it.
        is_unrelated = changes.is_constant & ~np.isin(groups, self._moving_groups)
        is_evidence = (changes.has_moved | is_unrelated) & (change_in_use >= _LEAST_CHANGE)
        self._regression.widen(*guess.shape)
        # Differences overlap, so each is worth only a part of an observation.
        weight = 1 / self._pace.over
        for group in np.unique(groups[is_evidence]).tolist():
            rows = np.flatnonzero(is_evidence & (groups == group))
            self._regression.add(group, changes.amounts[rows], uses[:, rows], weight)
            self._skew.fade(group)
            largest = rows[change_in_use[rows].argmax()]
            point = np.insert(uses[:, largest], 0, changes.amounts[largest], axis=1)
            self._points[group].append(point)

        self._skew.observe(
            readings.keys,
            groups,
            of_readings=changes.amounts,
            of_use=(uses[0] * guess[groups]).sum(axis=1),
        )
        self._noise = max(float(np.mean(self._noises)), _LEAST_NOISE) * spans
        self._fit = self._fitted(self._regression, guess)
        self._moving_groups = np.flatnonzero(self._fit.moves.any(axis=1))

    def _fitted(self, regression: Regression, guess: Floats) -> Fit:
        fit = regression.fit(guess, self._noise, for_skew=self._skew.factor)
        return self._skew.checked(fit, guess, self._noise, regression.observations)

    def _points_of(self, group: int, feature: int) -> Floats:
        """A partial residual plot: what the fit puts down to other features is taken out."""
        gains = self._fit.likely[group]
        lag = self._fit.best_lag[group]
        width = len(gains) + 1
        # Points from before a class was added have fewer features.
        rows = [each[lag] for each in self._points[group] if len(each[lag]) == width]
        table = np.reshape(rows, (-1, width))
        uses = table[:, 1:]
        own_part = table[:, 0] - uses @ gains + uses[:, feature] * gains[feature]
        return np.column_stack([uses[:, feature], own_part])


class NodeModel(MetricModel):
    """Lightly and heavily loaded nodes are fitted apart, since throttling flattens the curve."""

    usual_lag = 1.5
    caution = 2.0

    def observe(self, readings: Readings, load: NodeLoad) -> Estimate:
        classes = len(readings.guess)
        spans = np.full(classes, readings.spans.max())
        spans[load.class_of] = readings.spans
        problem = _Problem(
            groups=_LOAD_LEVELS * load.class_of + np.where(load.was_heavy, 1, 0),
            uses=load.changes,
            guess=readings.guess.repeat(_LOAD_LEVELS, axis=0),
            spans=readings.share * spans.repeat(_LOAD_LEVELS),
        )
        self._learn(readings, load.smoothed, problem)

        both = node_gains(self._fit, problem.guess, problem.spans, self._regression.observations)
        light = both.at(slice(0, None, _LOAD_LEVELS))
        heavy = both.at(slice(1, None, _LOAD_LEVELS))
        has_light_nodes = np.isin(np.arange(classes), load.class_of[~load.is_heavy])
        points = [
            np.concatenate(
                [
                    self._points_of(_LOAD_LEVELS * class_number + level, CPU)
                    for level in range(_LOAD_LEVELS)
                ]
            )
            for class_number in range(classes)
        ]
        gains = across_loads(light, heavy, has_light_nodes)
        steepening = ratio(gains.most[:, CPU], light.most[:, CPU], otherwise=1.0)
        return Estimate(gains=gains, steepening=np.maximum(steepening, 1.0), points=points)


class MeterModel(NodeModel):
    """For the nodes' own meters under a budget's sum."""

    usual_lag = _USUAL_LAG_OF_A_BUDGET
    caution = _CAUTION_FOR_A_BUDGET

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
        gains = memory_beside_cpu(estimate.gains._replace(likely=likely, most=most), readings.guess)
        return estimate._replace(gains=gains, steepening=in_a_wave)


class SiteModel(MetricModel):
    """One group, in which each class's resources in turn are the features."""

    usual_lag = _USUAL_LAG_OF_A_BUDGET
    caution = _CAUTION_FOR_A_BUDGET
    _span = 1.0
    """The largest site's, as last known."""

    def observe(self, readings: Readings, sites: Sites, load: NodeLoad) -> Estimate:
        classes, resources = readings.guess.shape
        self._span = min(readings.spans.max(initial=0), LARGEST) or self._span
        guess = readings.guess
        problem = _Problem(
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
                self._fit, pooled, guess, span_per_node, self._regression.observations
            ),
            steepening=np.ones(classes),
            points=[
                self._points_of(0, class_number * resources + CPU)
                for class_number in range(classes)
            ],
        )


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
