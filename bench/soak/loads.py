"""What a simulated pod really does. That rides on the pod, where Berth does not read it."""

import msgspec

from kube.objects import Json, annotations_of

_ANNOTATION = "example.com/load"


class Load(msgspec.Struct, frozen=True, kw_only=True):
    cores: float
    late_by: float = 0.0
    """Seconds from its start until it uses anything."""
    ramps_for: float = 0.0
    """Seconds from then until it uses all its cores."""
    runs_for: float | None = None
    """Seconds from its start until it succeeds, for a Job's pod."""

    def cores_at(self, age: float) -> float:
        busy_for = age - self.late_by
        if busy_for < 0:
            return 0.0
        if busy_for < self.ramps_for:
            return self.cores * busy_for / self.ramps_for
        return self.cores

    def as_annotations(self) -> dict[str, str]:
        return {_ANNOTATION: msgspec.json.encode(self).decode()}


def load_of(pod: Json) -> Load:
    return msgspec.json.decode(annotations_of(pod)[_ANNOTATION], type=Load)
