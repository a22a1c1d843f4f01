"""What a new workload is charged for a core or a device, as a multiple of its pool's figure.

Where requests stand in for use, that figure says only how busy other pods were. So each image is
learnt as its pool was, as if no other pods had run, and any other revision gets the first guess.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scoring.learning.device_figure import DeviceFigure
from scoring.learning.device_rises import DeviceRises
from scoring.learning.lives import Image, Lives
from scoring.learning.response import Response, doubt_of_a_newcomer
from scoring.learning.sizing import Figure
from scoring.learning.waves import Room
from scoring.model.arrays import Floats
from scoring.model.impact import Multiples


class OnTheUsualNode(NamedTuple):
    """By resource: the gains as they are published, for one core or device."""

    cautious: Floats
    likely: Floats


class ImageFigures:
    def __init__(
        self, lives: Lives, devices: Mapping[int, DeviceFigure], device_rises: DeviceRises
    ) -> None:
        self._lives = lives
        self._devices = devices
        self._device_rises = device_rises

    def guess_over_figure(self, pools: Mapping[int, Figure], published: OnTheUsualNode) -> Floats:
        multiples = np.ones_like(published.cautious)
        for pool, figure in pools.items():
            device = self._devices.get(pool)
            guess = device.within_what_idle_allows(figure.guess) if device else figure.guess
            multiples[pool] = _over(guess, max(figure.cautious, published.cautious[pool]))
        return multiples

    def by_revision(
        self,
        responses: Mapping[Image, Response],
        pools: Mapping[int, Figure],
        published: OnTheUsualNode,
        room: Room,
        *,
        unknown: Floats,
    ) -> dict[str, Multiples]:
        """`unknown` is `guess_over_figure`, which serves where an image has not run."""
        found = {
            image.revision: Multiples(charged=unknown.copy(), likely=np.ones_like(unknown))
            for image in responses
            if image.pool in pools
        }
        for image, response in responses.items():
            if figure := pools.get(image.pool):
                multiples = found[image.revision]
                as_its_pool = max(figure.cautious, published.cautious[image.pool])
                cautious = self._cautious(image, response, figure, room)
                multiples.charged[image.pool] = _over(cautious, as_its_pool)
                if response.has_shown:
                    likely = published.likely[image.pool]
                    multiples.likely[image.pool] = _over(response.likely, likely)
        return found

    def _cautious(self, image: Image, response: Response, of_its_pool: Figure, room: Room) -> float:
        guess = of_its_pool.guess
        tried = self._lives.workloads_tried_of(image)
        cautious = response.cautious(guess, room)
        if device := self._devices.get(image.pool):
            draws = self._device_rises.draws_of(image.pool, image.revision)
            return device.cautious(
                cautious, response=response, draws=draws, tried=tried, guess=guess
            )
        cautious = max(cautious, of_its_pool.cautious)
        return cautious + doubt_of_a_newcomer(tried) * max(guess - cautious, 0.0)


def _over(own: float, of_its_pool: float) -> float:
    """Only a template that has been watched is taken to draw less than its pool."""
    return max(own / of_its_pool, 1.0) if of_its_pool > 0 else 1.0
