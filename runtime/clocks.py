"""From one clock to another."""

import time


def time_of_day(monotonic: float) -> float:
    """In seconds since the epoch."""
    return time.time() - time.monotonic() + monotonic
