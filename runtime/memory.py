"""Keeping a server's memory small, by tuning Python's collector and glibc's allocator."""

import ctypes
import gc
import os
import pickle
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Parsed JSON has no cycles, so collecting after every 700 objects, as is usual, finds nothing.
_OBJECTS_PER_COLLECTION = 20_000
# From <malloc.h>.
_M_ARENA_MAX = -8


def settle() -> None:
    """For a server that has loaded its code, and has yet to fork its workers."""
    gc.collect()
    # The collector writes to each object that it visits, which would unshare the workers' pages.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _share_one_heap()
    return_free_pages()


def call_in_a_child(function: Callable[[], T]) -> T:
    """What it imports and allocates ends with the child. Only for a process with no threads yet.

    `multiprocessing` would itself leave a megabyte behind.
    """
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(_outcome_of(function), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        outcome: T | Exception = pickle.load(pipe)
    os.waitpid(child, 0)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _outcome_of(function: Callable[[], T]) -> T | Exception:
    try:
        return function()
    except Exception as error:
        return error


def tidy_up() -> None:
    gc.collect()
    return_free_pages()


def return_free_pages() -> None:
    """glibc keeps what imports, start-up and a burst of connections have freed."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def _share_one_heap() -> None:
    """glibc gives each thread a heap, which stays as large as the largest reply that it read."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
