"""What a contender's processes cost, and the error that makes that meaningless."""

import os
from collections.abc import Iterable
from pathlib import Path

from bench.units import BYTES_IN_A_KIB, BYTES_IN_A_MB
from berth.sandbox.processes import Process

# Of utime and stime, among the fields of /proc/PID/stat that follow the program's name.
_USER_TICKS_FIELD = 11
_SYSTEM_TICKS_FIELD = 12


class WrongResultError(Exception):
    """A contender did not do the job, so its speed means nothing."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise WrongResultError(what)


def cpu_seconds(*processes: Process) -> float:
    ticks = 0
    for pid in _pids(processes):
        _, _, after_the_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
        fields = after_the_name.split()
        ticks += int(fields[_USER_TICKS_FIELD]) + int(fields[_SYSTEM_TICKS_FIELD])
    return ticks / os.sysconf("SC_CLK_TCK")


def megabytes(*processes: Process) -> float:
    """Proportional set size, which counts pages shared between a master and its workers once."""
    kibibytes = 0
    for pid in _pids(processes):
        _, _, rest = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")
        kibibytes += int(rest.split()[0])
    return kibibytes * BYTES_IN_A_KIB / BYTES_IN_A_MB


def _pids(processes: Iterable[Process]) -> list[int]:
    """Their own, and their children's."""
    parents = [process.pid for process in processes]
    children = (Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in parents)
    return parents + [int(pid) for pids in children for pid in pids]
