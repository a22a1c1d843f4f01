"""What a contender's processes cost, and the error that makes that meaningless."""

import os
from collections.abc import Iterable
from pathlib import Path

from berth.sandbox.processes import Process


class WrongResultError(Exception):
    """A contender did not do the job, so its speed means nothing."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise WrongResultError(what)


def cpu_seconds(*processes: Process) -> float:
    stats = (
        Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in _pids(processes)
    )
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def megabytes(*processes: Process) -> float:
    """Proportional set size, which counts pages shared between a master and its workers once."""
    pages = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in _pids(processes))
    return sum(int(page.partition("\nPss:")[2].split()[0]) for page in pages) * 1024 / 1e6


def _pids(processes: Iterable[Process]) -> list[int]:
    parents = [process.pid for process in processes]
    children = (Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in parents)
    return parents + [int(pid) for pids in children for pid in pids]
