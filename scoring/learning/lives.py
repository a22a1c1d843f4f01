"""Following pods through their lives, as the inputs of a step-response model.

A pod's load is taken to come on in *bands* of its age: some at once, and the rest evenly across
each later band. What a step brings is each pod's progress through the bands, and all of that taken
back for a pod that ends.

Pods are of one *pool* by what they ask for most tellingly: a device, or CPU, or neither. The
templates that have started pods most lately also have a *block* of features each. So do the images
that Jobs and bare pods run, since one such workload says most about the next of the same image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kube.resources import is_device
from scoring.config.impact import unit_of
from scoring.learning.blocks import Blocks
from scoring.learning.bounds import CPU
from scoring.model.arrays import Floats, Ints, Mask
from scoring.model.pod_info import PodInfo
from scoring.model.running import Ending, Running, Start

BAND_ENDS = np.array([0.0, 0.125, 0.25, 0.4, 0.65, 1.0])
"""As shares of the warm-up."""
BANDS = len(BAND_ENDS)
# The first band is all but instant.
_BAND_STARTS = np.array([-1e-9, *BAND_ENDS[:-1]])
_BAND_WIDTHS = np.diff(BAND_ENDS, prepend=0)
# A pod's first minutes end with this. Devices draw a little while their jobs load, so no figure for
# one rests on those alone.
FIRST_MINUTES_BAND = 3
LATER_BY = BAND_ENDS.item(1)
"""A template or an image whose first pod came no later than this is among its pool's first."""

# These bound the cost of learning.
_BLOCKS_FOR_TEMPLATES = 24
_BLOCKS_FOR_IMAGES = 8
MOST_BLOCKS = _BLOCKS_FOR_TEMPLATES + _BLOCKS_FOR_IMAGES
_MOST_TEMPLATES = 1000
# After this many windows a pod has been seen: a load far above its request would have shown.
_SEEN_WINDOWS = 0.75
# A pod that ends after this share of the warm-up has lived a whole life. A shorter one counts less,
# since it may have found no work to do.
_WHOLE_LIFE = 0.3
# Only a success shows that no work was yet to come. A deleted pod may have been cut short, but
# some, such as CI runners, end in no other way.
_AS_A_LIFE = {Ending.SUCCEEDED: 1.0, Ending.DELETED: 0.25, Ending.FAILED: 0.0}
# A pod that is first met later than this many steps after its start has not been followed from it.
_FOLLOWED_WITHIN_STEPS = 2
# The age of a pod before its start, and after its end. None of its bands is on.
_NOT_RUNNING = -1.0


class Image(NamedTuple):
    """The pods of one pool that share a revision."""

    revision: str
    pool: int


class Moves(NamedTuple):
    """What pods did in one step. There is an entry for each that was young, or ended."""

    column: Ints
    templates: list[str]
    revisions: list[str]
    pool: Ints
    size: Floats
    """In its pool's cores or devices, or 1."""
    block: Ints
    image_block: Ints
    progress: Floats
    """Pods by bands."""
    age: Floats
    """As a share of the warm-up. 0 for one that was not followed from its start."""
    lives: Floats
    """For one that has ended: how far that counts as a whole life, up to 1."""
    freed_blocks: list[int]
    """These were another's until now."""

    @property
    def has_started(self) -> Mask:
        return self.progress[:, 0] > 0

    @property
    def aged_by(self) -> Floats:
        """In this step, as a share of the warm-up."""
        return np.maximum(self.progress, 0.0) @ _BAND_WIDTHS

    @property
    def has_ended(self) -> Mask:
        return self.progress[:, 0] < 0


class Life(NamedTuple):
    start: Start
    node: str
    age: float
    is_followed: bool
    ending: Ending | None = None


class _Move(NamedTuple):
    life: Life
    age_before: float

    @property
    def has_ended(self) -> bool:
        return self.life.ending is not None


class Lives:
    def __init__(
        self, resources: Sequence[str], *, step: float, window: float, warm_up: float
    ) -> None:
        self._resources = resources
        self._step = step
        self._window = window
        self.warm_up = max(warm_up, window)
        self.steps_per_warm_up = self.warm_up / step
        self.lives: dict[str, Life] = {}
        """By UID."""
        self.ended: list[Life] = []
        """In the last step."""
        self.blocks = Blocks[str](range(_BLOCKS_FOR_TEMPLATES), self.warm_up)
        self.with_blocks: dict[str, PodInfo] = {}
        """These two are by template. The second has one of its pods."""
        self.image_blocks = Blocks[Image](range(_BLOCKS_FOR_TEMPLATES, MOST_BLOCKS), self.warm_up)
        self.seen: dict[str, PodInfo] = {}
        """By template: one of its pods. The one that was last of interest comes last."""
        self._tried = [set[str]() for _ in range(self.pools)]
        """By pool: the templates and bare pods that were followed through a warm-up or a life."""
        self._tried_by_image: dict[Image, set[str]] = {}
        self.has_seen_a_start = False

    @property
    def pools(self) -> int:
        """One for each resource, and the last for pods that request neither CPU nor a device."""
        return len(self._resources) + 1

    @property
    def pool_without_requests(self) -> int:
        return len(self._resources)

    @property
    def first_band_that_shows(self) -> int:
        """The first by whose end any reading has caught up with a load that came at once."""
        return int(np.searchsorted(BAND_ENDS * self.warm_up, _SEEN_WINDOWS * self._window))

    def pool_of(self, pod: PodInfo) -> tuple[int, float]:
        """With the pod's size there."""
        for pool, name in enumerate(self._resources):
            if is_device(name) and name in pod.requests:
                return pool, pod.requests[name]
        if pod.requests_cpu:
            return CPU, pod.requests["cpu"] / unit_of("cpu")
        return self.pool_without_requests, 1.0

    def workloads_tried(self, pool: int) -> int:
        return len(self._tried[pool])

    def workloads_tried_of(self, image: Image) -> int:
        return len(self._tried_by_image[image])

    def _image_of(self, pod: PodInfo) -> Image | None:
        pool, _ = self.pool_of(pod)
        has_a_figure = pool != self.pool_without_requests
        return Image(pod.revision, pool) if pod.shares_its_revision and has_a_figure else None

    def completeness(self, life: Life) -> float:
        """Of a life that has ended."""
        return self._length_of(life) if life.ending is Ending.SUCCEEDED else 0.0

    def observe(self, now: float, running: Running, columns: dict[str, int]) -> Moves:
        nodes = list(columns)
        before = self.lives
        self.lives = {}
        moves = []
        for start in running.starts:
            age = now - start.at
            old = before.get(start.pod.uid)
            is_new = old is None or old.start.at != start.at
            is_followed = age <= _FOLLOWED_WITHIN_STEPS * self._step
            age_before = _NOT_RUNNING if is_followed else age
            if old and not is_new:
                del before[start.pod.uid]
                is_followed = old.is_followed
                age_before = old.age
            life = Life(start=start, node=nodes[start.column], age=age, is_followed=is_followed)
            self.lives[start.pod.uid] = life
            if age_before < min(age, self.warm_up):
                moves.append(_Move(life=life, age_before=age_before))
            seen_age = _SEEN_WINDOWS * self._window
            if age >= seen_age and (is_new or age_before < seen_age):
                self._see(life)
            if is_followed and age_before < self.warm_up <= age:
                self._note_tried(life)

        self.ended = [
            life._replace(ending=running.endings.get(uid, Ending.FAILED))
            for uid, life in before.items()
        ]
        for life in self.ended:
            completeness = self.completeness(life)
            if completeness:
                self._see(life)
            if completeness == 1:
                self._note_tried(life)
            if life.node in columns:
                moves.append(_Move(life=life, age_before=life.age))
        self.has_seen_a_start |= any(
            each.life.is_followed and (each.has_ended or each.life.age >= self._window / 2)
            for each in moves
        )
        return self._as_arrays(moves, now, columns)

    def _length_of(self, life: Life) -> float:
        """As a share of a whole one."""
        return min(life.age / (_WHOLE_LIFE * self.warm_up), 1.0) if life.is_followed else 0.0

    def _as_lives(self, move: _Move) -> float:
        ending = move.life.ending
        return _AS_A_LIFE[ending] * self._length_of(move.life) if ending else 0.0

    def _see(self, life: Life) -> None:
        self.seen.pop(life.start.template, None)
        self.seen[life.start.template] = life.start.pod
        if len(self.seen) > _MOST_TEMPLATES:
            del self.seen[next(iter(self.seen))]

    def _note_tried(self, life: Life) -> None:
        pod = life.start.pod
        pool, _ = self.pool_of(pod)
        of_its_image = self._tried_by_image.get(Image(pod.revision, pool))
        for tried in (self._tried[pool], of_its_image):
            if tried is not None and len(tried) < _MOST_TEMPLATES:
                tried.add(life.start.template if pod.workload else pod.uid)

    def _as_arrays(self, moves: list[_Move], now: float, columns: dict[str, int]) -> Moves:
        starts = [each.life.start for each in moves if each.age_before < 0]
        freed_blocks = self._give_blocks(starts, now)
        pools = [self.pool_of(each.life.start.pod) for each in moves]
        ages = np.array([_NOT_RUNNING if each.has_ended else each.life.age for each in moves])
        ages_before = np.array([each.age_before for each in moves])
        ages_seen = np.array([each.life.age if each.life.is_followed else 0.0 for each in moves])
        templates = [each.life.start.template for each in moves]
        revisions = [each.life.start.pod.revision for each in moves]
        images = (Image(each, pool) for each, (pool, _) in zip(revisions, pools, strict=True))
        return Moves(
            column=np.array([columns[each.life.node] for each in moves], dtype=np.int64),
            templates=templates,
            revisions=revisions,
            pool=np.array([pool for pool, _ in pools], dtype=np.int64),
            size=np.array([size for _, size in pools], dtype=float),
            block=np.fromiter(map(self.blocks.of, templates), dtype=np.int64),
            image_block=np.fromiter(map(self.image_blocks.of, images), dtype=np.int64),
            progress=shares_on(ages / self.warm_up) - shares_on(ages_before / self.warm_up),
            age=ages_seen / self.warm_up,
            lives=np.array([self._as_lives(each) for each in moves]),
            freed_blocks=freed_blocks,
        )

    def _give_blocks(self, starts: list[Start], now: float) -> list[int]:
        pods = {each.template: each.pod for each in starts}
        images = [each for each in map(self._image_of, pods.values()) if each is not None]
        freed = self.blocks.give(pods, now) + self.image_blocks.give(images, now)
        if starts:
            pods |= self.with_blocks
            self.with_blocks = {each: pods[each] for each in self.blocks.numbers}
            self._tried_by_image = {
                each: self._tried_by_image.get(each, set()) for each in self.image_blocks.numbers
            }
        return freed


def shares_on(ages: Floats) -> Floats:
    """Pods by bands. Ages are shares of the warm-up, and negative for a pod that does not run."""
    on: Floats = np.clip((ages[:, np.newaxis] - _BAND_STARTS) / (BAND_ENDS - _BAND_STARTS), 0, 1)
    return on
