"""What one metric's or budget's own reading teaches about pods, with no usage query to help.

Regression on requests takes a pod's load to begin with its start, so a load that begins late would
look free. Here the step response sets the size of such a gain. The regression only says how the
hardware classes compare.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scoring.learning.bounds import CPU, MEMORY, Gains
from scoring.learning.device_rises import DeviceRises, Risen
from scoring.learning.lives import FIRST_MINUTES_BAND, Lives, Moves
from scoring.learning.metric_models import Readings
from scoring.learning.responses import Inputs, Member, ResponseModel
from scoring.learning.shapes import (
    MOST_FOR_A_WAVE,
    ClearFigure,
    Response,
    Room,
    first_window_margin,
)
from scoring.model.arrays import LARGEST, Floats, Ints, Mask, any_row, ratio

# A class is taken to cost between these many times what the usual one does.
_CLASS_RANGE = (0.4, 2.5)
# A figure keeps at least this much of itself through a window. Else one lucky fit could let a
# whole backlog in, before the next one took it back.
_FALL_IN_A_WINDOW = 0.33
# Times what its pool draws for its size.
_OUTLIER = 3.0
# Late loads correct a figure only once a whole wave is in. So that has at most this many cores for
# each one watched. It has fewer devices, since a few jobs may all be light ones.
_LATE_GROWTH = 4.0
_DEVICE_GROWTH = 3.0
# Times the pods that had started before.
_SURGE = 2.0
_STEPS_OF_A_SURGE = 2
# Of its guess, once that has been scaled down as far as the guess for CPU.
_MEMORY_BEYOND_THE_USUAL = 0.25
# Where only an outlier or pods without requests have shown, a core is surely not free. This share
# of the guess keeps the classes' proportions in their likely draw.
_TOKEN_SHARE = 1e-3


class Scene(NamedTuple):
    """One step of one limit or budget."""

    readings: Readings
    is_budget: bool
    is_by_site: bool
    room: Room
    account_of: Ints
    """By node: its position among the keys, or a negative number."""
    lag: float
    """In windows: the time constant with which the reading follows load."""
    class_of: Ints
    """By node: its hardware class."""
    sizes: Floats
    """By class and resource."""
    steepening: Floats
    """By class, as in an `Estimate`."""

    @property
    def guess(self) -> Floats:
        return self.readings.guess

    def without(self, nodes: Mask) -> "Scene":
        """With no reading wherever it has a part of theirs."""
        values = self.readings.values.copy()
        values[self.account_of[nodes & (self.account_of >= 0)]] = np.nan
        return self._replace(readings=self.readings._replace(values=values))


class Watched(NamedTuple):
    by_template: dict[str, Response]
    """What a pod draws on the usual node."""
    risen: dict[str, Risen]
    """By template."""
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
        self._model = ResponseModel(lives, steps_per_window)
        self._is_device = np.array(["/" in name for name in resources])
        pool_is_device = np.append(self._is_device, False)
        self._first_bands = np.where(pool_is_device, FIRST_MINUTES_BAND, 0)
        self._device_rises = DeviceRises(pool_is_device, steps_per_window)
        # Pods without requests are weighed as CPU is.
        self._resource_of = np.append(np.arange(len(resources)), CPU)
        self._seen = np.zeros((lives.pools, 0))
        """Pools by classes: the cores, devices or pods that have started."""
        self._seen_lately = deque[Floats](maxlen=_STEPS_OF_A_SURGE)
        """By pool, before each of the last steps."""
        self._seen_through_a_window = deque[Floats](maxlen=round(steps_per_window) + 1)
        """`_seen`, before each of those steps."""
        self._headrooms = deque[float](maxlen=round(lives.steps_per_warm_up) + 1)
        """Through the last warm-up."""
        self._pools = [Response()] * lives.pools
        self._watched = np.zeros(lives.pools)
        """By pool: the cores or devices that have been through their first minutes."""
        self._by_template: dict[str, Response] = {}
        self._clear = [ClearFigure(lives.steps_per_warm_up) for _ in range(lives.pools)]
        self._fall = _FALL_IN_A_WINDOW ** (1 / steps_per_window)
        self._shares_of_the_guess = np.ones(lives.pools)
        """What each pool was last charged."""

    def observe(
        self, scene: Scene, moves: Moves | None, gains: Gains, is_measured: Mask
    ) -> tuple[Gains, Watched]:
        """`is_measured` is by resource: whether `gains` come from its use. History has no moves."""
        self._seen = np.pad(self._seen, ((0, 0), (0, len(scene.sizes) - self._seen.shape[1])))
        self._seen_lately.append(self._seen.sum(axis=1))
        self._seen_through_a_window.append(self._seen.copy())
        self._headrooms.append(scene.room.headroom)
        if moves:
            is_covered = scene.account_of[moves.column] >= 0
            started = np.where(is_covered & moves.has_started, moves.size, 0.0)
            np.add.at(self._seen, (moves.pool, scene.class_of[moves.column]), started)
        totals = self._seen.sum(axis=1, keepdims=True)
        usual_node = ratio(self._seen, totals, otherwise=1 / len(scene.sizes))

        # These are pools by classes, for one core, device or pod.
        guesses = (scene.guess / scene.sizes).T[self._resource_of]
        costs = guesses * self._proportions(gains, scene)
        weights = costs / (usual_node * costs).sum(axis=1, keepdims=True)
        usual_guesses = (usual_node * guesses).sum(axis=1)
        if moves:
            self._learn(scene, moves, weights, usual_guesses)

        stands_in = ~is_measured
        for pool in np.flatnonzero(stands_in & (self._is_device | _is(CPU, is_measured))).tolist():
            gains = self._sized(gains, pool, scene, weights[pool], usual_guesses[pool], is_measured)
        if scene.is_budget and (
            stands_in[CPU] or self._seen[:-1][stands_in & self._is_device].any()
        ):
            # The regression takes a late start for a slow meter.
            gains = gains._replace(lag=np.minimum(gains.lag, scene.lag))
        is_proven = np.array([self._is_proven(pool) for pool in range(len(is_measured))])
        watched = Watched(
            by_template=self._by_template,
            risen=self._device_rises.by_template(),
            usual_node=usual_node,
            covers_the_pod=stands_in & self._is_device & is_proven,
            room=scene.room,
            first_window_margin=first_window_margin(
                self._pools,
                list(self._by_template.values()),
                scene.room,
                is_by_use=is_measured[CPU],
            ),
            steepening=self._steepening(scene, usual_node[CPU]) if is_measured[CPU] else 1.0,
        )
        return gains, watched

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
        self._model.observe(inputs, moves)
        if scene.is_budget and not scene.is_by_site and self._is_device.any():
            self._device_rises.observe(inputs, moves, guesses)
        if not (self._model.has_news or moves.freed_blocks):
            return
        lives = self._lives
        members = {
            template: Member(block, *lives.pool_of(lives.with_blocks[template]))
            for template, block in lives.blocks.items()
        }
        pools = self._model.of_pools(guesses, self._first_bands, self._outliers(members))
        self._pools = [clear.upheld(pool) for clear, pool in zip(self._clear, pools, strict=True)]
        self._note_the_watched()
        responses = self._model.of_members(
            list(members.values()), self._pools, guesses, self._first_bands
        )
        self._by_template = {
            template: response.after(self._by_template.get(template, Response()), self._fall)
            for template, response in zip(members, responses, strict=True)
        }

    def _steepening(self, scene: Scene, usual_node: Floats) -> float:
        """A steep figure for one class makes up for no margin on another, or on a device."""
        if self._seen[:-1][self._is_device].any():
            return 1.0
        return float(usual_node @ np.minimum(scene.steepening, MOST_FOR_A_WAVE))

    def _note_the_watched(self) -> None:
        """Until some have been, the first wave stands for them, once it has shown."""
        for pool, response in enumerate(self._pools):
            first_wave = response.seen if response.proven or response.risen else 0.0
            so_far = self._watched[pool] or first_wave
            self._watched[pool] = max(so_far, response.long_proven)

    def _for_a_device(self, pool: int, as_fitted: float) -> float:
        response = self._pools[pool]
        as_shown = min(as_fitted, response.likely) if response.has_shown else 0.0
        return max(self._device_rises.draws_of(pool).bounding(as_fitted), as_shown)

    def _for_a_small_wave(self, pool: int) -> float:
        """The least figure at which the headroom admits no more than that."""
        response = self._pools[pool]
        watched = max(self._watched.item(pool), self._device_rises.draws_of(pool).devices)
        if not (watched and (self._is_device[pool] or response.may_be_late)):
            return 0.0
        growth = _DEVICE_GROWTH if self._is_device[pool] else _LATE_GROWTH
        # The wave's own load takes up the headroom, well before that wave has been watched.
        return max(self._headrooms) / (growth * watched)

    def _proportions(self, gains: Gains, scene: Scene) -> Floats:
        """Pools by classes: how each class's gain compares with the others', against their guesses.

        Late loads leave the regression with little but noise, and pods would crowd onto whichever
        class that made look cheap. So there it must be sure of them all.
        """
        shares = gains.most / scene.guess
        by_class = np.clip(ratio(shares, shares.mean(axis=0), otherwise=1.0), *_CLASS_RANGE)
        is_late = np.array([each.may_be_late for each in self._pools])
        is_trusted = ~is_late | ~any_row(~gains.is_sure)[self._resource_of]
        return np.where(is_trusted[:, np.newaxis], by_class.T[self._resource_of], 1.0)

    def _untried_classes(self, pool: int) -> Mask:
        """Those on which none of its pods has had a window to show."""
        seen = self._seen_through_a_window[0][pool]
        is_untried: Mask = np.pad(seen, (0, self._seen.shape[1] - len(seen))) == 0
        return is_untried

    def _is_proven(self, pool: int) -> bool:
        return bool(self._pools[pool].proven or self._device_rises.draws_of(pool).templates)

    def _outliers(self, members: Mapping[str, Member]) -> dict[int, float]:
        """By block: the draws of templates that clearly take far more than their pool does."""
        outliers = {}
        for template, (block, pool, size) in members.items():
            own = self._by_template.get(template, Response())
            if own.is_clear and own.likely > _OUTLIER * size * max(self._pools[pool].likely, 0):
                outliers[block] = own.likely
        return outliers

    def _sized(
        self,
        gains: Gains,
        pool: int,
        scene: Scene,
        weights: Floats,
        guess: float,
        is_measured: Mask,
    ) -> Gains:
        """With one resource's gains set by its pool's response."""
        response = self._pools[pool]
        for_a_node = weights * scene.sizes[:, pool]
        cautious = response.cautious(guess, scene.room)
        # A wave that outnumbers all before it drags the fit down, until the reading has caught up.
        is_surging = self._seen[pool].sum() > _SURGE * self._seen_lately[0][pool]
        fall = 1.0 if is_surging else self._fall
        cautious = max(cautious, fall * self._shares_of_the_guess[pool] * guess)
        if self._is_device[pool]:
            cautious = self._for_a_device(pool, cautious)
        if scene.is_budget or self._is_device[pool]:
            cautious = max(cautious, min(guess, self._for_a_small_wave(pool)))
        self._shares_of_the_guess[pool] = cautious / guess
        most = gains.most.copy()
        likely = gains.likely.copy()
        is_sure = gains.is_sure.copy()
        is_sure[:, pool] &= response.proven > 0 and not response.took

        if response.proven:
            # A class that has yet to be seen is in doubt, which takes it only as far as its guess.
            ceiling = np.maximum(cautious / guess, 1.0) * scene.guess[:, pool]
            if response.is_clear:
                ceiling = np.maximum(ceiling, response.most * for_a_node)
            most[:, pool] = np.minimum(cautious * for_a_node, ceiling)
        else:
            most[:, pool] = cautious / guess * scene.guess[:, pool]
        if response.has_shown and pool == CPU:
            # The guess is for a core in use, and is no ceiling where pods use several for each.
            at_the_costliest = _CLASS_RANGE[1] * response.likely * scene.sizes[:, pool]
            is_untried = self._untried_classes(pool)
            most[is_untried, pool] = np.maximum(most[:, pool], at_the_costliest)[is_untried]
        likely[:, pool] = max(response.likely, 0) * for_a_node if response.has_shown else 0.0
        if pool == CPU and not response.has_shown and self._pools[-1].has_shown:
            most[:, CPU] = np.maximum(most[:, CPU], guess * for_a_node / weights.min())
        has_any_shown = any(it.has_shown for it in (self._pools[-1], *self._by_template.values()))
        if pool == CPU and not response.has_shown and has_any_shown:
            likely[:, CPU] = _TOKEN_SHARE * most[:, CPU]
        if pool == CPU and response.proven and not is_measured[MEMORY]:
            # The figure for a core includes the memory that usually goes with it.
            beyond = _MEMORY_BEYOND_THE_USUAL * cautious / guess * scene.guess[:, MEMORY]
            is_apart = gains.is_sure[:, MEMORY] & (gains.likely[:, MEMORY] > 0)
            most[:, MEMORY] = np.where(
                is_apart, most[:, MEMORY], np.minimum(most[:, MEMORY], beyond)
            )
            likely[:, MEMORY] = np.where(is_apart, likely[:, MEMORY], 0.0)
        return gains._replace(most=most, likely=likely, is_sure=is_sure)


def _is(resource: int, like: Mask) -> Mask:
    is_it: Mask = np.arange(len(like)) == resource
    return is_it
