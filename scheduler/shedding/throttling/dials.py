"""A pod's CPU as one number that can be turned down, and the sizes that go with each setting.

Amounts are millicores.
"""

from typing import NamedTuple

from kube.resizing import TOKEN_MILLICORES
from kube.throttled import Record, Size
from scheduler.cache.pods import Pod
from scheduler.cache.throttleability import Throttleability
from scheduler.shedding.step import Step
from scoring.model.draw import MILLICORES_IN_A_CORE
from scoring.model.impact import CPU_ENTRY

# The kernel's smallest quota.
_LEAST_LIMIT = 10
# What stands for the request of a container that has none, beside others that have.
_WITHOUT_A_REQUEST = 100
# A pod that is not measured may use more than it requests, so a cut to its floor is worth a try.
_LEAST_OVER_ITS_FLOOR = 1.25


class Dial(NamedTuple):
    pod: Pod
    column: int
    terms: Throttleability
    record: Record
    """The one that it has, or would be given."""
    floor: float
    setting: float
    """Its limit, or what it uses if it is not throttled."""

    @property
    def used(self) -> int:
        return self.record.used

    @property
    def record_to_store(self) -> Record | None:
        """Before any resize. None where the pod has it already."""
        is_stored = self.record == self.terms.record and not self.terms.is_record_outdated
        return None if is_stored else self.record

    @property
    def withheld(self) -> float:
        return max(self.used - self.setting, 0)

    @property
    def most_withheld(self) -> float:
        """It may have grown busier since it was cut, and has asked for its request."""
        requested = sum(each.request for each in self.record.containers.values())
        return max(max(self.used, requested) - self.setting, 0)

    @property
    def ceiling(self) -> int:
        return sum(each.limit for each in self.record.containers.values())

    def sizes_at(self, setting: float) -> dict[str, Size]:
        """The containers share it as their requests do. The pod's QoS class stays as it is."""
        bases = _bases(self.pod, self.record.containers)
        parts = _shared_out(setting, bases)
        sizes = {}
        for name, original in self.record.containers.items():
            limit = min(parts[name], original.limit)
            request = limit if self.terms.is_guaranteed else min(original.request, limit - 1)
            sizes[name] = Size(request=request, limit=limit)
        return sizes


def dial_of(pod: Pod, column: int, terms: Throttleability, step: Step) -> Dial:
    node_size = int(step.snapshot.criteria.allocatable.item(0, column))
    originals = terms.record.containers if terms.record else _with_limits(terms, node_size)
    share = terms.share or 1.0
    floor = sum(max(share * base, _LEAST_LIMIT) for base in _bases(pod, originals).values())
    if pod.throttle and terms.record:
        return Dial(pod, column, terms, terms.record, floor=floor, setting=pod.throttle.limit)

    # A measure is an average, and so is too low for a while after a throttle has been lifted.
    used = None if pod.uid in step.lately_throttled else step.millicores_measured(pod, column)
    if used is None:
        likely = step.snapshot.demand_of(pod).likely[:, CPU_ENTRY].max(initial=0)
        used = max(likely, pod.requests.get("cpu", 0), _LEAST_OVER_ITS_FLOOR * floor)
    used = max(min(round(used), sum(each.limit for each in originals.values())), 1)
    record = Record(scheduler=terms.scheduler, used=used, containers=originals)
    return Dial(pod, column, terms, record, floor=floor, setting=used)


def _shared_out(setting: float, bases: dict[str, float]) -> dict[str, int]:
    """What a small container needs to reach the least limit comes out of the others' parts."""
    parts = {}
    left = setting
    bases_left = sum(bases.values())
    for name in sorted(bases, key=bases.__getitem__):
        parts[name] = max(round(left * bases[name] / bases_left), _LEAST_LIMIT)
        left -= parts[name]
        bases_left -= bases[name]
    return parts


def _with_limits(terms: Throttleability, node_size: int) -> dict[str, Size]:
    # A limit that equals the request could change the pod's QoS class.
    return {
        name: Size(request=size.request, limit=size.limit or max(node_size, size.request + 1))
        for name, size in terms.sizes.items()
    }


def _bases(pod: Pod, originals: dict[str, Size]) -> dict[str, float]:
    """By container: what its share is a share of. A pod with no request is taken to have a core."""
    if not pod.requests_cpu:
        return dict.fromkeys(originals, MILLICORES_IN_A_CORE / len(originals))
    return {
        name: size.request if size.request > TOKEN_MILLICORES else _WITHOUT_A_REQUEST
        for name, size in originals.items()
    }
