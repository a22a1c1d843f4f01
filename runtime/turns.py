"""Letting busy threads run one after another, where they would otherwise interleave finely.

numpy and libcurl each give up the interpreter's lock for microseconds at a time. Two threads that
use them hand it back and forth at every call, and the switches take a tenth of a bind's CPU.

A turn guards no data. So a thread that has waited long enough goes on without one.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

# About as long as a cycle takes to decide all the writes that may be open at once.
_LONGEST_WAIT_SECONDS = 0.1

Turn = Callable[[], contextlib.AbstractContextManager[None]]

_turn = threading.Lock()


@contextlib.contextmanager
def in_its_turn() -> Iterator[None]:
    has_turn = _turn.acquire(timeout=_LONGEST_WAIT_SECONDS)
    try:
        yield
    finally:
        if has_turn:
            _turn.release()
