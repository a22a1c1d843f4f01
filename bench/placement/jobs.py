"""A simulated pod: what it asks for, and what it really does."""

from typing import NamedTuple

from bench.placement.hardware import USE_SECONDS
from scoring.model.arrays import Floats


class Job(NamedTuple):
    """Times are in seconds."""

    arrival: float
    request: float
    """In cores. 0 for a pod that requests nothing."""
    use: Floats
    """In cores, every USE_SECONDS, once its load is fully on."""
    start_delay: float
    """From its bind to its start."""
    duration: float
    workload: str
    image: str | None = None
    """Where workloads share one."""
    priority: int = 0
    true_request: float | None = None
    """What its workload should have requested, where that is far from what it did."""
    gpus: int = 0
    gpu_use: float = 0.0
    """In GPUs at full power."""
    quiet_for: float = 0.0
    """From its start until its load begins."""
    quiet_share: float = 0.0
    """Of its load, while it is quiet or paused, and at the foot of its ramp."""
    ramps_for: float = 0.0
    works_for: float = 0.0
    pauses_for: float = 0.0
    """These two alternate, as for a job that writes checkpoints."""
    backs_off_until: float = 0.0
    """By the run's clock: it cannot start before then."""

    def share_after(self, seconds: float) -> float:
        """How much of its load is on, that long after its start."""
        working = seconds - self.quiet_for
        if working < 0:
            return self.quiet_share
        if working < self.ramps_for:
            return self.quiet_share + (1 - self.quiet_share) * working / self.ramps_for
        if self.pauses_for and working % (self.works_for + self.pauses_for) >= self.works_for:
            return self.quiet_share
        return 1.0

    def use_after(self, seconds: float) -> float:
        at = min(int(seconds // USE_SECONDS), len(self.use) - 1)
        return self.share_after(seconds) * self.use.item(at)

    def gpu_use_after(self, seconds: float) -> float:
        return self.gpu_use * self.share_after(seconds)
