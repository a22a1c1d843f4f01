"""The latest step response of each pool, image and template, under one budget or limit.

One fit alone can be lucky or muddled, so each is weighed against those before it.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from scoring.learning.blocks import Key
from scoring.learning.lives import Image, Lives, Moves
from scoring.learning.priors import Member, Priors
from scoring.learning.response import ClearFigure, Response
from scoring.learning.step_sums import Inputs, StepSums
from scoring.model.arrays import Floats, Ints

# A figure keeps at least this much of itself through a window. Else one lucky fit could let a
# whole backlog in, before the next one took it back.
_FALL_IN_A_WINDOW = 0.33
# Times what its pool draws for its size.
_OUTLIER = 3.0
# A load that first shows when it is so far watched has been too faint for that to count.
_LATE_TO_SHOW = 0.5


class Fits:
    def __init__(self, lives: Lives, first_bands: Ints, steps_per_window: float) -> None:
        """`first_bands` are by pool. Nothing is proven before them."""
        self._lives = lives
        self._first_bands = first_bands
        self._sums = StepSums(lives, steps_per_window)
        self._clear = [ClearFigure(lives.steps_per_warm_up) for _ in range(lives.pools)]
        self._has_shown = [False] * lives.pools
        """In any fit so far."""
        self.fall = _FALL_IN_A_WINDOW ** (1 / steps_per_window)
        """The share of itself that a figure keeps through a step."""
        self.pools = [Response()] * lives.pools
        self.by_image: dict[Image, Response] = {}
        """These two are for a core or a device."""
        self.by_template: dict[str, Response] = {}

    @property
    def has_a_block_shown(self) -> bool:
        responses = (*self.by_template.values(), *self.by_image.values())
        return any(each.has_shown for each in responses)

    def observe(self, inputs: Inputs, moves: Moves, guesses: Floats) -> None:
        """`guesses` are by pool."""
        self._sums.observe(inputs, moves)
        if self._sums.has_news or moves.freed_blocks:
            self._fit(guesses)

    def _fit(self, guesses: Floats) -> None:
        members = self._members()
        images = {
            image: Member(block, image.pool)
            for image, block in self._lives.image_blocks.numbers.items()
        }
        priors = Priors(
            self._sums,
            guesses=guesses,
            outliers=self._outliers(members),
            first_bands=self._first_bands,
            first_peak=self._lives.first_band_that_shows,
        )
        pools = priors.fit_pools()
        self._watch_again_if_unseen(pools, [*members.values(), *images.values()])
        self.pools = [clear.upheld(pool) for clear, pool in zip(self._clear, pools, strict=True)]

        responses = priors.fit_images(list(images.values()))
        self.by_image = self._after(self.by_image, zip(images, responses, strict=True))
        by_block = {images[image].block: each for image, each in self.by_image.items()}
        responses = priors.fit_templates(list(members.values()), self.pools, by_block)
        self.by_template = self._after(self.by_template, zip(members, responses, strict=True))

    def _members(self) -> dict[str, Member]:
        lives = self._lives
        members = {}
        for template, pod in lives.with_blocks.items():
            pool, size = lives.pool_of(pod)
            image_block = lives.image_blocks.of(Image(pod.revision, pool))
            members[template] = Member(lives.blocks.of(template), pool, size, image_block)
        return members

    def _after(
        self, last: Mapping[Key, Response], fitted: Iterable[tuple[Key, Response]]
    ) -> dict[Key, Response]:
        return {key: each.after(last.get(key, Response()), self.fall) for key, each in fitted}

    def _watch_again_if_unseen(
        self, pools: Sequence[Response], members: Collection[Member]
    ) -> None:
        """Pods that were too few to show for so long were also too few to show a later phase."""
        for pool, response in enumerate(pools):
            is_first_shown = response.has_shown and not self._has_shown[pool]
            if is_first_shown and self.pools[pool].watched >= _LATE_TO_SHOW:
                blocks = (each.block for each in members if each.pool == pool)
                self._sums.watch_again([pool, *map(self._sums.group_of, blocks)])
            self._has_shown[pool] |= response.has_shown

    def _outliers(self, members: Mapping[str, Member]) -> dict[Member, Response]:
        """The templates that clearly take far more than their pool does."""
        outliers = {}
        for template, member in members.items():
            own = self.by_template.get(template, Response())
            as_its_pool = member.size * max(self.pools[member.pool].likely, 0)
            if own.is_clear and own.likely > _OUTLIER * as_its_pool:
                outliers[member] = own
        return outliers
