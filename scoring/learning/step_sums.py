"""How a reading responds to pods: a finite step response, fitted by ridge regression.

    reading = base + the sum, over pods and bands of their age, of a weight x how far the band is on

Both sides are high-pass filtered, which takes out the base and its drift, and their products are
summed. Each *group* of pods has a weight for each band: the pools first, and then the blocks. It
assumes that a group's pods behave alike, and that other load does not move in step with them.

A band that no pod has reached has no evidence, so each group's exposure is kept too.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.blocks import NO_BLOCK
from scoring.learning.changes import JUMP
from scoring.learning.lives import (
    BAND_ENDS,
    BANDS,
    FIRST_MINUTES_BAND,
    LATER_BY,
    MOST_BLOCKS,
    Lives,
    Moves,
)
from scoring.learning.regression import MEMORY_STEPS
from scoring.learning.shapes import CAUTION, Exposure
from scoring.learning.signals import Recent
from scoring.model.arrays import LARGEST, Floats, Ints, Mask, ratio

# The high-pass filter's time constant, in windows.
_FILTER_WINDOWS = 3.0
# Filtered steps are much alike, so only one in this many windows counts as an observation.
_WINDOWS_PER_OBSERVATION = 1.0
# More of a node's noise is slow drift, which is alike for longer.
_WINDOWS_ON_A_NODE = 2.0
# This bounds the cost on a large fleet: only so many nodes or sites are followed at once.
_MOST_ACCOUNTS = 256
# Of a pod. An account whose filtered inputs are all smaller has nothing more to teach.
_QUIET = 0.02
# In spans: a reading's least error.
_LEAST_NOISE = 0.001
# The weights and the noise each depend on the other, and agree after this many rounds.
_ROUNDS = 5


class Inputs(NamedTuple):
    """Of one metric by node, or one budget by site. Higher is worse, and missing is NaN."""

    keys: Sequence[Hashable]
    values: Floats
    span: float
    share: float
    """Of the span, that one reading usually deals in."""
    is_by_site: bool
    account_of: Ints
    """By node: its position among the keys, or a negative number."""
    weights: Floats
    """Pools by nodes: what a pod adds there, against what it adds on the usual node."""
    lag: float
    """In windows: the time constant with which the reading follows load."""


class Posterior(NamedTuple):
    groups: list[int]
    weights: Floats
    """Each group's bands in turn."""
    covariance: Floats


class _Filtered(NamedTuple):
    """One account's state. Features are the pools' bands, and then the blocks'."""

    unseen: Floats
    """What has happened, and the lag has not let through yet."""
    signals: Floats
    """The reading, and then the features."""


class StepSums:
    def __init__(self, lives: Lives, steps_per_window: float) -> None:
        pools = lives.pools
        self._pools = pools
        self.is_by_site = True
        self._steps_per_window = steps_per_window
        self._groups = pools + MOST_BLOCKS
        size = 1 + self._groups * BANDS
        self._sums = np.zeros((size, size))
        """Of products, with the reading first."""
        self._steps = 0.0
        self._passed = np.zeros((self._groups, BANDS))
        self._age = np.zeros(self._groups)
        self._lives = np.zeros(self._groups)
        self._long_lives = np.zeros(self._groups)
        """These four make up each group's `Exposure`."""
        self._came_late = np.zeros(self._groups, dtype=bool)
        """By group: whether its pool's figure rested on others before its first pod started."""
        self._values = Recent(2)
        self._accounts: dict[Hashable, _Filtered] = {}
        self._span = 1.0
        self._share = 1.0
        self.has_news = False
        """Whether the last step brought evidence."""

    def observe(self, inputs: Inputs, moves: Moves) -> None:
        for block in moves.freed_blocks:
            self._forget(self.group_of(block))
        values = np.where(np.abs(inputs.values) < LARGEST, inputs.values, np.nan)
        self._values.push(inputs.keys, values)
        self._span = inputs.span or self._span
        self._share = inputs.share
        self.is_by_site = inputs.is_by_site
        change = self._values.change(over=1, smoothed=1)
        is_good = np.abs(change) <= JUMP * self._span

        positions = {key: at for at, key in enumerate(inputs.keys)}
        self._accounts = {
            key: state
            for key, state in self._accounts.items()
            if key in positions and is_good[positions[key]] and _is_active(state)
        }
        self._add_moves(inputs, moves, is_good)
        self.has_news = bool(self._accounts)
        if self._accounts:
            self._learn(change[[positions[key] for key in self._accounts]], inputs.lag)

    def group_of(self, block: int) -> int:
        return self._pools + block

    def exposure_of(self, group: int) -> Exposure:
        return Exposure(
            passed=self._passed[group],
            age=self._age.item(group),
            lives=self._lives.item(group),
            long_lives=self._long_lives.item(group),
        )

    def came_late(self, group: int) -> bool:
        return bool(self._came_late[group])

    def watch_again(self, groups: list[int]) -> None:
        """The fit is kept, but only pods that are young from now on can complete a warm-up."""
        self._age[groups] = np.minimum(self._age[groups], BAND_ENDS[1])
        self._lives[groups] = 0
        self._long_lives[groups] = 0

    def least_seen(self) -> Floats:
        """By group: the lower bound of a plain regression on its starts alone.

        Under a prior that is far too narrow, a large load would pass for noise. So these widen it.
        """
        features = 1 + BANDS * np.arange(self._groups)
        xx = self._sums[features, features]
        slopes = ratio(self._sums[features, 0], xx)
        unexplained = np.maximum(self._sums[0, 0] - slopes**2 * xx, 0.0)
        observations = max(self._steps / self._steps_per_window, 1.0)
        least: Floats = slopes - CAUTION * np.sqrt(ratio(unexplained / observations, xx))
        return least

    def _add_moves(self, inputs: Inputs, moves: Moves, is_good: Mask) -> None:
        accounts = inputs.account_of[moves.column]
        all_counts = self._counts(moves)
        is_in = np.zeros(all_counts.shape, dtype=bool)
        is_first = (all_counts > 0) & (self._passed[:, 0] == 0)
        self._came_late |= is_first[self._age[moves.pool] > LATER_BY].any(axis=0)
        for account in np.unique(accounts[accounts >= 0]).tolist():
            key = inputs.keys[account]
            is_new = key not in self._accounts
            if not is_good[account] or (is_new and len(self._accounts) >= _MOST_ACCOUNTS):
                continue
            if is_new:
                size = len(self._sums)
                self._accounts[key] = _Filtered(unseen=np.zeros(size - 1), signals=np.zeros(size))

            own = np.flatnonzero(accounts == account)
            counts = all_counts[own]
            weights = inputs.weights[moves.pool[own], moves.column[own], np.newaxis]
            self._accounts[key].unseen[:] += ((counts * weights).T @ moves.progress[own]).ravel()
            self._passed += counts.T @ np.maximum(moves.progress[own], 0.0)
            is_in[own] = counts > 0
        self._note_ages(moves, is_in)

    def _counts(self, moves: Moves) -> Floats:
        """Pods by groups: each counts once in its template, and by its size in its others."""
        counts = np.zeros((len(moves.pool), self._groups))
        counts[np.arange(len(counts)), moves.pool] = moves.size
        [pods] = np.nonzero(moves.block != NO_BLOCK)
        counts[pods, self._pools + moves.block[pods]] = 1.0
        [pods] = np.nonzero(moves.image_block != NO_BLOCK)
        counts[pods, self._pools + moves.image_block[pods]] = moves.size[pods]
        return counts

    def _note_ages(self, moves: Moves, is_in: Mask) -> None:
        """`is_in` is pods by groups, and false for a pod whose reading is not followed."""
        is_long = moves.age >= BAND_ENDS[FIRST_MINUTES_BAND]
        # One that outlived the warm-up has counted by its age.
        lives = np.where(moves.age < 1, moves.lives, 0.0)
        self._lives += lives @ is_in
        self._long_lives += np.where(is_long, lives, 0.0) @ is_in
        # Time for which the reading was bad is not made up by the same pod.
        at_most = self._age + moves.aged_by[:, np.newaxis]
        reached = np.minimum(moves.age[:, np.newaxis], at_most)
        self._age = np.maximum(self._age, reached.max(axis=0, where=is_in, initial=0.0))

    def _learn(self, changes: Floats, lag: float) -> None:
        kept = np.exp(-1 / (_FILTER_WINDOWS * self._steps_per_window))
        still_unseen = np.exp(-1 / (lag * self._steps_per_window))
        for state, change in zip(self._accounts.values(), changes.tolist(), strict=True):
            state.signals[:] *= kept
            state.signals[0] += change
            state.signals[1:] += (1 - still_unseen) * state.unseen
            state.unseen[:] *= still_unseen

        signals = np.array([state.signals for state in self._accounts.values()])
        remembered = 1 - 1 / MEMORY_STEPS
        self._sums = remembered * self._sums + signals.T @ signals
        self._steps = remembered * self._steps + len(signals)

    def _forget(self, group: int) -> None:
        features = slice(group * BANDS, (group + 1) * BANDS)
        self._sums[1:][features] = 0
        self._sums[:, 1:][:, features] = 0
        self._passed[group] = 0
        self._age[group] = 0
        self._lives[group] = 0
        self._long_lives[group] = 0
        self._came_late[group] = False
        for state in self._accounts.values():
            state.unseen[features] = 0
            state.signals[1:][features] = 0

    def posterior(self, widths: Floats) -> Posterior:
        """`widths` are the prior's, by group and band. A group with none is left out."""
        has_data = np.diagonal(self._sums)[1:].reshape(widths.shape).any(axis=1)
        groups = np.flatnonzero(has_data & widths.all(axis=1))
        if not len(groups):
            return Posterior(groups=[], weights=np.zeros(0), covariance=np.zeros((0, 0)))
        features = (1 + groups[:, np.newaxis] * BANDS + np.arange(BANDS)).ravel()
        weights, covariance = self._ridge(features, widths[groups].ravel())
        return Posterior(groups=groups.tolist(), weights=weights, covariance=covariance)

    def _ridge(self, features: Ints, widths: Floats) -> tuple[Floats, Floats]:
        """The weights and their covariance. It alternates between those and the noise."""
        yy = self._sums[0, 0]
        xy = self._sums[features, 0] * widths
        xx = self._sums[np.ix_(features, features)] * np.outer(widths, widths)
        # Along these axes the prior and the data are both diagonal.
        strengths, axes = np.linalg.eigh(xx)
        strengths = np.maximum(strengths, 0.0)
        pulls = axes.T @ xy

        least_variance = (_LEAST_NOISE * self._span) ** 2 * self._share
        windows = _WINDOWS_PER_OBSERVATION if self.is_by_site else _WINDOWS_ON_A_NODE
        steps_per_observation = max(windows * self._steps_per_window, 1.0)
        variance = least_variance
        for _ in range(_ROUNDS):
            along = pulls / (strengths + steps_per_observation * variance)
            unexplained = max(yy - 2 * along @ pulls + along**2 @ strengths, 0.0)
            fitted = (strengths / (strengths + steps_per_observation * variance)).sum()
            variance = (unexplained + least_variance) / max(self._steps + 1 - fitted, 1.0)
            variance = max(variance, least_variance)

        noise = steps_per_observation * variance
        to_weights = widths[:, np.newaxis] * axes
        covariance = (to_weights * (noise / (strengths + noise))) @ to_weights.T
        return to_weights @ (pulls / (strengths + noise)), covariance


def _is_active(state: _Filtered) -> bool:
    return bool(max(np.abs(state.signals[1:]).max(), np.abs(state.unseen).max()) > _QUIET)
