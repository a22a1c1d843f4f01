"""Three fits of one reading's step sums, which differ only in their priors.

One has a weight for each pool and band. A second adds each recent image's difference from its pool,
and a third each recent template's. A prior is a standard deviation for each group and band.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.blocks import NO_BLOCK
from scoring.learning.lives import BANDS
from scoring.learning.response import Response
from scoring.learning.shapes import response_of
from scoring.learning.step_sums import Posterior, StepSums
from scoring.model.arrays import Floats, Ints

# The prior's standard deviation for each band, as a share of the first guess.
_PRIOR_WIDTH = 0.5
# A template may differ from its pool by this many of the pool's cores or devices, however small.
_LEAST_DIFFERENCE = 1.0
# It is likelier to differ in what it draws at once than in each later band.
_WIDTH_BY_BAND = np.array([1.0, *[0.5] * (BANDS - 1)])


class Member(NamedTuple):
    """A template or an image that has a block."""

    block: int
    pool: int
    size: float = 1.0
    image_block: int = NO_BLOCK


class _Lineage(NamedTuple):
    """What a template is fitted as a difference from."""

    groups: tuple[int, ...]
    parent: Response
    """Of those groups together."""
    stands_alone: bool = False
    """It came late and shares no image, so it may differ by all of the first guess."""


class Priors:
    """For the sums as they stand in one step."""

    def __init__(
        self,
        sums: StepSums,
        *,
        guesses: Floats,
        outliers: Mapping[Member, Response],
        first_bands: Ints,
        first_peak: int,
    ) -> None:
        """`guesses` and `first_bands` are by pool. Nothing is proven before the latter.

        `outliers` are the templates that draw so much that they would otherwise pass for noise.
        """
        self._sums = sums
        self._least_seen = sums.least_seen()
        self._guesses = np.maximum(guesses, self._least_seen[: len(guesses)])
        self._outliers = outliers
        self._first_bands = first_bands
        self._first_peak = first_peak

    def fit_pools(self) -> list[Response]:
        widths = self._widths_for_pools()
        for member, outlier in self._outliers.items():
            widths[self._sums.group_of(member.block)] = outlier.likely * _WIDTH_BY_BAND
        posterior = self._sums.posterior(widths)
        return [
            self._response(posterior, {pool: 1.0}, group=pool, pool=pool)
            for pool in range(len(self._guesses))
        ]

    def fit_images(self, images: Sequence[Member]) -> list[Response]:
        """For a core or a device. An image may differ from its pool by all of the first guess."""
        if not images:
            return []
        widths = self._widths_for_pools()
        groups = [self._sums.group_of(each.block) for each in images]
        widths[groups] = widths[[each.pool for each in images]]
        posterior = self._sums.posterior(widths)
        return [
            self._response(posterior, {image.pool: 1.0, group: 1.0}, group=group, pool=image.pool)
            for image, group in zip(images, groups, strict=True)
        ]

    def fit_templates(
        self, members: Sequence[Member], pools: Sequence[Response], images: Mapping[int, Response]
    ) -> list[Response]:
        """`images` are by block. One that came late stands between its templates and their pool."""
        lineages = {each: self._lineage_of(each, pools, images) for each in members}
        widths = self._widths_for_pools()
        for member, lineage in lineages.items():
            widths[list(lineage.groups)] = widths[member.pool]
            own = self._widths_for_a_template(member, lineage, pools[member.pool])
            widths[self._sums.group_of(member.block)] = own
        posterior = self._sums.posterior(widths)
        return [self._of_a_template(posterior, each, lineages[each]) for each in members]

    def _lineage_of(
        self, member: Member, pools: Sequence[Response], images: Mapping[int, Response]
    ) -> _Lineage:
        sums = self._sums
        pool = member.pool
        if member.image_block == NO_BLOCK:
            came_late = sums.came_late(sums.group_of(member.block))
            return _Lineage(groups=(pool,), parent=pools[pool], stands_alone=came_late)
        image = sums.group_of(member.image_block)
        if sums.came_late(image):
            return _Lineage(groups=(pool, image), parent=images[member.image_block])
        return _Lineage(groups=(pool,), parent=pools[pool])

    def _widths_for_pools(self) -> Floats:
        widths = np.zeros((len(self._least_seen), BANDS))
        widths[: len(self._guesses)] = _PRIOR_WIDTH * self._guesses[:, np.newaxis]
        return widths

    def _widths_for_a_template(self, member: Member, lineage: _Lineage, pool: Response) -> Floats:
        group = self._sums.group_of(member.block)
        guess = self._guesses.item(member.pool)
        usual = min(abs(lineage.parent.likely) + lineage.parent.error, guess)
        # One outlier alone would be seen to draw all that several do.
        by_an_outlier = max((each.likely for each in self._outliers_in(member.pool)), default=0.0)
        width = max(usual * max(member.size, _LEAST_DIFFERENCE), by_an_outlier)
        widths: Floats = width * _WIDTH_BY_BAND

        # At a site, templates that start together would each be seen to draw it all. That is
        # worth the risk only for a newcomer, of which its pool's figure says little.
        is_young = not self._sums.exposure_of(group).passed.all()
        if (is_young and pool.is_watched) or not self._sums.is_by_site:
            widths[0] = max(widths[0], self._least_seen[group])
        if lineage.stands_alone:
            widths = np.maximum(widths, member.size * _PRIOR_WIDTH * guess)
        return widths

    def _of_a_template(self, posterior: Posterior, member: Member, lineage: _Lineage) -> Response:
        group = self._sums.group_of(member.block)
        mix = dict.fromkeys(lineage.groups, member.size) | {group: 1.0}
        own = self._response(posterior, mix, group=group, pool=member.pool)
        if lineage.stands_alone:
            own = own.unless_too_faint(member.size * lineage.parent.most)
        own = own.among(lineage.parent, member.size)
        if any(each.is_late for each in self._outliers_in(member.pool)):
            return own.beside_a_late_outlier()
        return own

    def _outliers_in(self, pool: int) -> list[Response]:
        return [response for member, response in self._outliers.items() if member.pool == pool]

    def _response(
        self, posterior: Posterior, mix: dict[int, float], *, group: int, pool: int
    ) -> Response:
        """Of the sum of some groups, each times an amount. `group` is the one that was watched."""
        if not mix.keys() <= set(posterior.groups):
            return Response()
        amounts = np.array([mix.get(each, 0.0) for each in posterior.groups])
        mixing = np.tile(np.eye(BANDS), len(amounts)) * amounts.repeat(BANDS)
        return response_of(
            weights=mixing @ posterior.weights,
            covariance=mixing @ posterior.covariance @ mixing.T,
            exposure=self._sums.exposure_of(group),
            first_band=self._first_bands.item(pool),
            first_peak=self._first_peak,
        )
