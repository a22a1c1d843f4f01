"""Letting a busy watch's events gather.

Each event wakes the watch's thread, which then competes for the interpreter and its caches. Events
that are read in batches take less CPU, and interrupt the other threads less.
"""

import math

_PAUSE_SECONDS = 0.05
# So a stream of any rate loses at most one pause to this many events, and a quiet one loses none.
_EVENTS_FOR_A_PAUSE = 12
# With a shorter gap there is a backlog, and with a longer one no burst.
_SHORTEST_GAP_SECONDS = 0.001
_LONGEST_GAP_SECONDS = 0.2


class Pacer:
    def __init__(self) -> None:
        self._events = 0
        """Since the last pause, in this burst."""
        self._idle_since = -math.inf

    def pause_after(self, events: int, *, arrived: float, handled: float) -> float:
        """The seconds to wait before reading on."""
        gap = arrived - self._idle_since
        self._events = events if gap > _LONGEST_GAP_SECONDS else self._events + events
        self._idle_since = handled
        if self._events < _EVENTS_FOR_A_PAUSE or gap < _SHORTEST_GAP_SECONDS:
            return 0.0
        self._events = 0
        self._idle_since += _PAUSE_SECONDS
        return _PAUSE_SECONDS
