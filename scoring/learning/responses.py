"""How a reading responds to pods: a finite step response, fitted by ridge regression.

    reading = base + the sum, over pods and bands of their age, of a weight x how far the band is on

Both sides are high-pass filtered, which takes out the base and its drift. One fit has a weight for
each pool and band. A second adds each recent template's difference from its pool, and a third each
recent image's. It assumes that a template's pods behave alike, and that other load does not move in
step with them.

A band that no pod has reached has no evidence, so this says how much has been *proven*: how many
cores, devices or pods have been watched for long enough to bear a figure out.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.blocks import NO_BLOCK
from scoring.learning.changes import JUMP
from scoring.learning.lives import (
    BAND_ENDS,
    FIRST_MINUTES_BAND,
    LATER_BY,
    MOST_BLOCKS,
    Lives,
    Moves,
)
from scoring.learning.regression import MEMORY_STEPS
from scoring.learning.shapes import CAUTION, Exposure, Response, response_of
from scoring.learning.signals import Recent
from scoring.model.arrays import LARGEST, Floats, Ints, Mask, ratio

_BANDS = len(BAND_ENDS)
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
# The prior's standard deviation for each band, as a share of the first guess.
_PRIOR_WIDTH = 0.5
# A template may differ from its pool by this many of the pool's cores or devices, however small.
_LEAST_DIFFERENCE = 1.0
# It is likelier to differ in what it draws at once than in each later band.
_WIDTH_BY_BAND = np.array([1.0, *[0.5] * (_BANDS - 1)])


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


class Member(NamedTuple):
    """A template or an image that has a block."""

    block: int
    pool: int
    size: float = 1.0
    image_block: int = NO_BLOCK


class _Filtered(NamedTuple):
    """One account's state. Features are the pools' bands, and then the blocks'."""

    unseen: Floats
    """What has happened, and the lag has not let through yet."""
    signals: Floats
    """The reading, and then the features."""


class ResponseModel:
    def __init__(self, lives: Lives, steps_per_window: float) -> None:
        pools = lives.pools
        self._first_peak = lives.first_band_that_shows
        self._pools = pools
        self._is_by_site = True
        self._steps_per_window = steps_per_window
        self._groups = pools + MOST_BLOCKS
        size = 1 + self._groups * _BANDS
        self._sums = np.zeros((size, size))
        """Of products, with the reading first."""
        self._steps = 0.0
        self._passed = np.zeros((self._groups, _BANDS))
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
            self._forget(self._pools + block)
        values = np.where(np.abs(inputs.values) < LARGEST, inputs.values, np.nan)
        self._values.push(inputs.keys, values)
        self._span = inputs.span or self._span
        self._share = inputs.share
        self._is_by_site = inputs.is_by_site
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

    def watch_again(self, pool: int, members: Iterable[Member]) -> None:
        """The fit is kept, but only pods that are young from now on can complete a warm-up."""
        groups = [pool, *(self._pools + each.block for each in members if each.pool == pool)]
        self._age[groups] = np.minimum(self._age[groups], BAND_ENDS[1])
        self._lives[groups] = 0
        self._long_lives[groups] = 0

    def of_pools(
        self, guesses: Floats, first_bands: Ints, outliers: Mapping[int, float]
    ) -> list[Response]:
        """`guesses` are for a core, a device or a pod. Nothing is proven before `first_bands`.

        `outliers` are the draws, by block, of templates that would otherwise pass for noise.
        """
        guesses = np.maximum(guesses, self._least_seen()[: self._pools])
        widths = self._widths_for_pools(guesses)
        for block, draw in outliers.items():
            widths[self._pools + block] = draw * _WIDTH_BY_BAND
        posterior = self._posterior(widths)
        return [
            self._response(posterior, {pool: 1.0}, pool, first_bands[pool])
            for pool in range(self._pools)
        ]

    def of_members(
        self,
        members: Sequence[Member],
        pools: Sequence[Response],
        images: Mapping[int, Response],
        guesses: Floats,
        first_bands: Ints,
        outliers: Mapping[int, float],
    ) -> list[Response]:
        """`images` are by block. One that came late stands between its templates and their pool."""
        seen = self._least_seen()
        guesses = np.maximum(guesses, seen[: self._pools])
        widths = self._widths_for_pools(guesses)
        # One outlier alone would be seen to draw all that several do.
        by_an_outlier = np.zeros(self._pools)
        for member in members:
            draw = outliers.get(member.block, 0.0)
            by_an_outlier[member.pool] = max(by_an_outlier[member.pool], draw)

        lineages = [self._lineage_of(each, pools, images) for each in members]
        for (block, pool, size, _), lineage in zip(members, lineages, strict=True):
            group = self._pools + block
            usual = min(abs(lineage.parent.likely) + lineage.parent.error, guesses[pool])
            width = max(usual * max(size, _LEAST_DIFFERENCE), by_an_outlier[pool])
            widths[group] = width * _WIDTH_BY_BAND
            # At a site, templates that start together would each be seen to draw it all. That is
            # worth the risk only for a newcomer, of which its pool's figure says little.
            is_young = not self._passed[group].all()
            if (is_young and pools[pool].is_watched) or not self._is_by_site:
                widths[group, 0] = max(width, seen[group])
            widths[list(lineage.groups)] = widths[pool]
            if lineage.stands_alone:
                widths[group] = np.maximum(widths[group], size * widths[pool])

        posterior = self._posterior(widths)
        responses = []
        for (block, pool, size, _), lineage in zip(members, lineages, strict=True):
            group = self._pools + block
            mix = dict.fromkeys(lineage.groups, size) | {group: 1.0}
            own = self._response(posterior, mix, group, first_bands[pool])
            if lineage.stands_alone:
                own = own.unless_too_faint(size * lineage.parent.most)
            own = own.among(lineage.parent, size)
            responses.append(own.beside_an_outlier() if by_an_outlier[pool] else own)
        return responses

    def of_images(
        self, images: Sequence[Member], guesses: Floats, first_bands: Ints
    ) -> list[Response]:
        """For a core or a device. An image may differ from its pool by all of the first guess."""
        guesses = np.maximum(guesses, self._least_seen()[: self._pools])
        widths = self._widths_for_pools(guesses)
        for block, pool, *_ in images:
            widths[self._pools + block] = widths[pool]
        posterior = self._posterior(widths)
        responses = []
        for block, pool, *_ in images:
            group = self._pools + block
            mix = {pool: 1.0, group: 1.0}
            responses.append(self._response(posterior, mix, group, first_bands[pool]))
        return responses

    def _lineage_of(
        self, member: Member, pools: Sequence[Response], images: Mapping[int, Response]
    ) -> "_Lineage":
        pool = member.pool
        if member.image_block == NO_BLOCK:
            came_late = self._came_late.item(self._pools + member.block)
            return _Lineage(groups=(pool,), parent=pools[pool], stands_alone=came_late)
        image = self._pools + member.image_block
        if self._came_late[image]:
            return _Lineage(groups=(pool, image), parent=images[member.image_block])
        return _Lineage(groups=(pool,), parent=pools[pool])

    def _widths_for_pools(self, guesses: Floats) -> Floats:
        widths = np.zeros((self._groups, _BANDS))
        widths[: self._pools] = _PRIOR_WIDTH * guesses[:, np.newaxis]
        return widths

    def _least_seen(self) -> Floats:
        """By group: the lower bound of a plain regression on its starts alone.

        Under a prior that is far too narrow, a large load would pass for noise. So these widen it.
        """
        features = 1 + _BANDS * np.arange(self._groups)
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
        features = slice(group * _BANDS, (group + 1) * _BANDS)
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

    def _posterior(self, widths: Floats) -> "_Posterior":
        """`widths` are the prior's, by group and band. A group with none is left out."""
        has_data = np.diagonal(self._sums)[1:].reshape(widths.shape).any(axis=1)
        groups = np.flatnonzero(has_data & widths.all(axis=1))
        if not len(groups):
            return _Posterior(groups=[], weights=np.zeros(0), covariance=np.zeros((0, 0)))
        features = (1 + groups[:, np.newaxis] * _BANDS + np.arange(_BANDS)).ravel()
        weights, covariance = self._ridge(features, widths[groups].ravel())
        return _Posterior(groups=groups.tolist(), weights=weights, covariance=covariance)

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
        windows = _WINDOWS_PER_OBSERVATION if self._is_by_site else _WINDOWS_ON_A_NODE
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

    def _response(
        self, posterior: "_Posterior", mix: dict[int, float], group: int, first_band: int
    ) -> Response:
        """Of the sum of some groups, each times an amount. `group` is the one that was watched."""
        if not mix.keys() <= set(posterior.groups):
            return Response()
        amounts = np.array([mix.get(each, 0.0) for each in posterior.groups])
        mixing = np.kron(amounts, np.eye(_BANDS))
        exposure = Exposure(
            passed=self._passed[group],
            age=self._age.item(group),
            lives=self._lives.item(group),
            long_lives=self._long_lives.item(group),
        )
        covariance = mixing @ posterior.covariance @ mixing.T
        weights = mixing @ posterior.weights
        return response_of(weights, covariance, exposure, first_band, self._first_peak)


class _Lineage(NamedTuple):
    """What a template is fitted as a difference from."""

    groups: tuple[int, ...]
    parent: Response
    """Of those groups together."""
    stands_alone: bool = False
    """It came late and shares no image, so it may differ by all of the first guess."""


class _Posterior(NamedTuple):
    groups: list[int]
    weights: Floats
    """Each group's bands in turn."""
    covariance: Floats


def _is_active(state: _Filtered) -> bool:
    return bool(max(np.abs(state.signals[1:]).max(), np.abs(state.unseen).max()) > _QUIET)
