"""What one metric's or budget's own reading teaches about pods, with no usage query to help.

From the step responses in `fits.py`, it keeps a cautious figure for each pool.
`sizing.py` turns that into gains, wherever requests stood in for use.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kube.resources import is_device
from scoring.learning import sizing
from scoring.learning.bounds import CPU, MEMORY, Gains
from scoring.learning.device_figure import DeviceFigure
from scoring.learning.device_rises import DeviceRises, Risen
from scoring.learning.fits import Fits
from scoring.learning.image_figures import ImageFigures, OnTheUsualNode
from scoring.learning.lives import FIRST_MINUTES_BAND, Lives, Moves
from scoring.learning.response import Response
from scoring.learning.scene import Scene
from scoring.learning.step_sums import Inputs
from scoring.learning.waves import MOST_FOR_A_WAVE, Room, for_a_prompt_wave, for_chance
from scoring.model.arrays import LARGEST, Floats, Mask, ratio
from scoring.model.impact import Multiples

# Times the pods that had started before.
_SURGE = 2.0
_STEPS_OF_A_SURGE = 2


class Watched(NamedTuple):
    by_template: dict[str, Response]
    """What a pod draws on the usual node."""
    risen: dict[str, Risen]
    """By template."""
    pools: list[Response]
    guess_over_figure: Floats
    """By resource: what a new workload is charged, against its pool's figure."""
    by_revision: dict[str, Multiples]
    """In place of that, for one that runs an image which has been followed."""
    usual_node: Floats
    """Pools by hardware classes: the shares of the pods that were seen."""
    covers_the_pod: Mask
    """By resource: a device whose figure is for all that its pods draw."""
    room: Room
    first_window_margin: float
    steepening: float
    """How far the figure for a core is above that at a light load already."""


class Watcher:
    def __init__(self, lives: Lives, resources: Sequence[str], steps_per_window: float) -> None:
        self._lives = lives
        self._is_device = np.array([is_device(name) for name in resources])
        pool_is_device = np.append(self._is_device, False)
        first_bands = np.where(pool_is_device, FIRST_MINUTES_BAND, 0)
        self._fits = Fits(lives, first_bands, steps_per_window)
        self._device_rises = DeviceRises(pool_is_device, steps_per_window)
        # Pods without requests are weighed as CPU is.
        self._resource_of = np.append(np.arange(len(resources)), CPU)
        self._seen = np.zeros((lives.pools, 0))
        """Pools by classes: the cores, devices or pods that have started."""
        steps_kept = max(round(steps_per_window) + 1, _STEPS_OF_A_SURGE)
        self._seen_through_a_window = deque[Floats](maxlen=steps_kept)
        """`_seen`, before each of those steps."""
        self._devices = {
            pool: DeviceFigure(lives.steps_per_warm_up)
            for pool in np.flatnonzero(self._is_device).tolist()
        }
        self._images = ImageFigures(lives, self._devices, self._device_rises)
        self._shares_of_the_guess = np.ones(lives.pools)
        """What each pool was last charged."""

    def observe(
        self, scene: Scene, moves: Moves | None, gains: Gains, is_measured: Mask, *, spread: float
    ) -> tuple[Gains, Watched]:
        """`is_measured` is by resource: whether `gains` come from its use. History has no moves.

        `spread` is that of pods' draws, as a share of their mean.
        """
        self._count_starts(scene, moves)
        for pool, device in self._devices.items():
            reading = scene.budget_for_each(pool, classes=self._seen[pool] > 0)
            device.observe(scene.room.headroom, reading)
        totals = self._seen.sum(axis=1, keepdims=True)
        usual_node = ratio(self._seen, totals, otherwise=1 / len(scene.sizes))

        # These are pools by classes, for one core, device or pod.
        guesses = (scene.guess / scene.sizes).T[self._resource_of]
        is_late = np.array([each.is_late for each in self._fits.pools])
        costs = guesses * sizing.proportions(gains, scene, is_late, self._resource_of, usual_node)
        weights = costs / (usual_node * costs).sum(axis=1, keepdims=True)
        usual_guesses = (usual_node * guesses).sum(axis=1)
        if moves:
            self._learn(scene, moves, weights, usual_guesses)

        stands_in = ~is_measured
        figures = {
            pool: self._figure(pool, scene, weights[pool], usual_guesses[pool])
            for pool in (*self._devices, CPU)
            if stands_in[pool]
        }
        for pool, figure in figures.items():
            if pool == CPU:
                gains = self._sized_for_cpu(gains, figure, scene, is_measured)
            else:
                gains = self._sized_for_a_device(gains, figure, scene)
        rests_on_requests = stands_in[CPU] or self._has_started(stands_in & self._is_device)
        if scene.is_budget and rests_on_requests:
            # The regression takes a late start for a slow meter.
            gains = gains._replace(lag=np.minimum(gains.lag, scene.lag))
        is_proven = np.array([self._is_proven(pool) for pool in range(len(is_measured))])
        published = OnTheUsualNode(
            cautious=(usual_node[:-1] * (gains.most / scene.sizes).T).sum(axis=1),
            likely=(usual_node[:-1] * (gains.likely / scene.sizes).T).sum(axis=1),
        )
        guess_over_figure = self._images.guess_over_figure(figures, published)
        steepening = self._steepening(scene, usual_node[CPU]) if is_measured[CPU] else 1.0
        watched = Watched(
            by_template=self._fits.by_template,
            risen=self._device_rises.by_template(self._fits.pools, usual_guesses),
            pools=self._fits.pools,
            guess_over_figure=guess_over_figure,
            by_revision=self._images.by_revision(
                self._fits.by_image, figures, published, scene.room, unknown=guess_over_figure
            ),
            usual_node=usual_node,
            covers_the_pod=stands_in & self._is_device & is_proven,
            room=scene.room,
            first_window_margin=self._first_window_margin(
                scene.room, steepening, spread=spread, is_by_use=is_measured[CPU]
            ),
            steepening=steepening,
        )
        return gains, watched

    def _count_starts(self, scene: Scene, moves: Moves | None) -> None:
        if new_classes := len(scene.sizes) - self._seen.shape[1]:
            self._seen = np.pad(self._seen, ((0, 0), (0, new_classes)))
        self._seen_through_a_window.append(self._seen.copy())
        if moves:
            is_covered = scene.account_of[moves.column] >= 0
            started = np.where(is_covered & moves.has_started, moves.size, 0.0)
            np.add.at(self._seen, (moves.pool, scene.class_of[moves.column]), started)

    def _has_started(self, resources: Mask) -> bool:
        """Whether a pod has, in the pool of any of these."""
        return bool(self._seen[np.flatnonzero(resources)].any())

    def _learn(self, scene: Scene, moves: Moves, weights: Floats, guesses: Floats) -> None:
        inputs = Inputs(
            keys=scene.readings.keys,
            values=scene.readings.values,
            span=min(scene.readings.spans.max(initial=0), LARGEST),
            share=scene.readings.share,
            is_by_site=scene.is_by_site,
            account_of=scene.account_of,
            weights=weights[:, scene.class_of],
            lag=scene.lag,
        )
        self._fits.observe(inputs, moves, guesses)
        if scene.is_budget and not scene.is_by_site and self._is_device.any():
            self._device_rises.observe(inputs, moves, guesses)

    def _steepening(self, scene: Scene, usual_node: Floats) -> float:
        """A steep figure for one class makes up for no margin on another, or on a device."""
        if self._has_started(self._is_device):
            return 1.0
        return float(usual_node @ np.minimum(scene.steepening, MOST_FOR_A_WAVE))

    def _first_window_margin(
        self, room: Room, steepening: float, *, spread: float, is_by_use: bool
    ) -> float:
        """What a new pod's charge is multiplied by. Late loads have theirs, unless it is by use."""
        is_late = any(each.is_late and not each.only_pauses for each in self._fits.pools)
        if is_late and not is_by_use:
            return 1.0
        pools = [each for each in self._fits.pools if each.has_shown]
        templates = [each for each in self._fits.by_template.values() if each.has_shown]
        if not (pools or templates):
            return 1.0  # The first guess errs high enough.

        by_pools = sum(each.likely * each.seen for each in pools)
        by_templates = sum(each.likely * each.seen for each in templates)
        for_its_curve = for_a_prompt_wave(room, drawn=max(by_pools, by_templates)) / steepening
        pods = sum(each.seen for each in templates)
        by_a_pod = by_templates / pods if pods else 0.0
        return max(for_its_curve, for_chance(room, by_a_pod=by_a_pod, spread=spread))

    def _figure(self, pool: int, scene: Scene, weights: Floats, guess: float) -> sizing.Figure:
        response = self._fits.pools[pool]
        fall = 1.0 if self._is_surging(pool) else self._fits.fall
        last = self._shares_of_the_guess[pool] * guess
        cautious = max(response.cautious(guess, scene.room), fall * last)
        if self._is_device[pool]:
            cautious = self._devices[pool].cautious(
                cautious,
                response=response,
                draws=self._device_rises.draws_of(pool),
                tried=self._lives.workloads_tried(pool),
                guess=guess,
            )
        self._shares_of_the_guess[pool] = cautious / guess
        return sizing.Figure(
            resource=pool, response=response, cautious=cautious, guess=guess, weights=weights
        )

    def _is_surging(self, pool: int) -> bool:
        """A wave that outnumbers all before it drags the fit down, until the reading catches up."""
        [before, *_] = list(self._seen_through_a_window)[-_STEPS_OF_A_SURGE:]
        return bool(self._seen[pool].sum() > _SURGE * before[pool].sum())

    def _sized_for_a_device(self, gains: Gains, device: sizing.Figure, scene: Scene) -> Gains:
        """Idle notebooks dilute a pool's mean, so a new job is likely to be the hungriest kind."""
        gains = sizing.sized(gains, device, scene)
        of_images = (
            each for key, each in self._fits.by_image.items() if key.pool == device.resource
        )
        if shown := [each.likely for each in (device.response, *of_images) if each.has_shown]:
            return sizing.with_a_likely_draw(gains, device, scene, max(shown))
        if self._fits.has_a_block_shown:
            return sizing.with_a_token(gains, device.resource)
        return gains

    def _sized_for_cpu(
        self, gains: Gains, cpu: sizing.Figure, scene: Scene, is_measured: Mask
    ) -> Gains:
        without_requests = self._fits.pools[self._lives.pool_without_requests]
        gains = sizing.sized(gains, cpu, scene)
        if cpu.response.has_shown:
            gains = sizing.with_untried_classes(gains, cpu, scene, self._untried_classes(CPU))
        elif without_requests.has_shown:
            gains = sizing.with_the_cheapest_at_the_guess(gains, cpu, scene)
            gains = sizing.with_a_token(gains, CPU)
        elif self._fits.has_a_block_shown:
            gains = sizing.with_a_token(gains, CPU)
        if cpu.response.proven and not is_measured[MEMORY]:
            gains = sizing.with_the_usual_memory(gains, cpu, scene)
        return gains

    def _untried_classes(self, pool: int) -> Mask:
        """Those on which none of its pods has had a window to show."""
        seen = self._seen_through_a_window[0][pool]
        is_untried = np.ones(self._seen.shape[1], dtype=bool)
        is_untried[: len(seen)] = seen == 0
        return is_untried

    def _is_proven(self, pool: int) -> bool:
        return bool(self._fits.pools[pool].proven or self._device_rises.draws_of(pool).templates)
