"""The run's clock, and a line for each thing that happens, to be read when a verdict fails."""

import time
from datetime import UTC, datetime
from pathlib import Path


class Diary:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._began = time.monotonic()

    def begin(self) -> None:
        self._began = time.monotonic()

    def now(self) -> float:
        """Seconds into the run."""
        return time.monotonic() - self._began

    def write(self, text: str) -> None:
        """The time of day is there to match the lines of Berth's own logs."""
        time_of_day = datetime.now(UTC).time().isoformat("milliseconds")
        with self._path.open("a") as file:
            print(f"{self.now():7.1f} {time_of_day} {text}", file=file)
