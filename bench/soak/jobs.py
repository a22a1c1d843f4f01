"""Following the Jobs: which have yet to finish, and which have failed."""

from collections.abc import Iterator

from bench.soak.diary import Diary
from bench.soak.record import Happening, Record
from kube.objects import Json, condition, dig


class Jobs:
    """A watch's thread calls `on_change`."""

    def __init__(self, record: Record, diary: Diary) -> None:
        self._record = record
        self._diary = diary
        self.unfinished: set[str] = set()
        self._suspended: set[str] = set()

    def expect(self, name: str) -> None:
        self.unfinished.add(name)

    def leftovers(self) -> Iterator[str]:
        for name in sorted(self.unfinished):
            yield f"Job {name} is {'suspended' if name in self._suspended else 'unfinished'}"

    def on_change(self, _key: str, job: Json | None) -> None:
        if job is None or job["metadata"]["name"] not in self.unfinished:
            return
        name = job["metadata"]["name"]

        if not job["spec"].get("suspend"):
            self._suspended.discard(name)
        elif name not in self._suspended:
            self._suspended.add(name)
            self._note(Happening.JOB_SUSPENDED, name)

        if _is(job, "Failed") or dig(job, "status", "failed"):
            self._record.failed_jobs.add(name)
            self._diary.write(f"Job {name} counts a failure: {job['status']}")
        if _is(job, "Complete"):
            self._note(Happening.JOB_COMPLETED, name)
        if _is(job, "Complete") or _is(job, "Failed"):
            self.unfinished.remove(name)

    def _note(self, happening: Happening, name: str) -> None:
        self._record.counts[happening] += 1
        self._diary.write(f"{happening.name} {name}")


def _is(job: Json, kind: str) -> bool:
    return bool(dig(condition(job, kind), "status") == "True")
