"""A step-response model has room for only so many groups of pods. Each that it fits has a block."""

from collections.abc import Collection, Hashable
from typing import Generic, TypeVar

NO_BLOCK = -1

Key = TypeVar("Key", bound=Hashable)


class Blocks(Generic[Key]):
    """They go to the groups that have started pods most lately."""

    def __init__(self, numbers: range, warm_up: float) -> None:
        self._spare = list(reversed(numbers))
        self._warm_up = warm_up
        self.numbers: dict[Key, int] = {}
        self._used_at: dict[Key, float] = {}

    def of(self, key: Key) -> int:
        return self.numbers.get(key, NO_BLOCK)

    def give(self, starting: Collection[Key], now: float) -> list[int]:
        """The result is the blocks that were another's until now.

        A group loses its block only once its pods have had their warm-up.
        """
        self._used_at.update((key, now) for key in starting if key in self.numbers)
        freed = []
        for key in starting:
            if key in self.numbers:
                continue
            if not self._spare:
                idlest = min(self.numbers, key=self._used_at.__getitem__)
                if now - self._used_at[idlest] <= self._warm_up:
                    break
                del self._used_at[idlest]
                freed.append(self.numbers[idlest])
                self._spare.append(self.numbers.pop(idlest))
            self.numbers[key] = self._spare.pop()
            self._used_at[key] = now
        return freed
