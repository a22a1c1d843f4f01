"""Watching Berth's processes: their memory, their exits and their logs."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from bench.soak.record import Life, Record
from bench.soak.stage import Stage
from bench.units import BYTES_IN_A_KIB, BYTES_IN_A_MB
from berth.sandbox.processes import Process

# A scorer whose budgets would hold every pod says this, and exits, rather than start blind.
_WILL_NOT_START = "Prometheus is unreachable"
_LONGEST_QUOTE = 200


def megabytes_by_life(stage: Stage) -> dict[Life, float]:
    leader = stage.leader()
    leading = (leader.scheduler, leader.scorer) if leader else ()
    return {
        Life(name=each.name, pid=each.pid, is_leading=each in leading): _own_megabytes(each)
        for each in stage.berths_processes()
        if each.exit_code is None
    }


def restart_what_has_exited(
    stage: Stage, record: Record, now: float, *, lacks_prometheus: bool
) -> None:
    """As a kubelet would."""
    processes = [stage.webhook]
    for replica in stage.replicas:
        if not replica.is_killed:
            processes += [replica.scheduler, replica.scorer]
    for process in processes:
        if process.exit_code is None:
            continue
        last_words = process.log.read_text().rstrip().rpartition("\n")[2]
        if not (lacks_prometheus and _WILL_NOT_START in last_words):
            record.errors.append(f"{process.name} exited with {process.exit_code} at {now:.0f}s")
        process.start()


def errors_logged(stage: Stage) -> Iterator[str]:
    for process in stage.berths_processes():
        for line in process.log.read_text().splitlines():
            if is_an_error(line):
                yield f"{process.name}: {line[:_LONGEST_QUOTE]}"


def is_an_error(line: str) -> bool:
    if "Traceback" in line or "is forbidden: User" in line:
        return True
    try:
        entry = json.loads(line)
    except ValueError:
        return False
    return isinstance(entry, dict) and entry.get("level") in ("error", "critical")


def _own_megabytes(process: Process) -> float:
    """Anonymous memory, with its workers'. A share of mapped files moves as others come and go."""
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    kibibytes = 0
    for pid in (process.pid, *workers):
        with contextlib.suppress(FileNotFoundError):
            _, found, rest = Path(f"/proc/{pid}/status").read_text().partition("\nRssAnon:")
            if found:  # One that has just exited has none.
                kibibytes += int(rest.split()[0])
    return kibibytes * BYTES_IN_A_KIB / BYTES_IN_A_MB
