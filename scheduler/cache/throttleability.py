"""What a bound pod's own fields say of throttling it."""

from typing import NamedTuple

from kube.annotations import THROTTLE, throttle_share
from kube.objects import Json, annotations_of
from kube.resizing import Obstacle, is_guaranteed, obstacle_in_the_spec, obstacle_on_its_node
from kube.throttled import (
    Record,
    Sizes,
    last_resized_by_another_at,
    record_of,
    sizes_of,
    stored_record_of,
)


class Throttleability(NamedTuple):
    share: float | None
    """Of its request, that it may be cut to. None if it has withdrawn its consent."""
    obstacle: Obstacle | None
    sizes: Sizes
    """As its spec has them now."""
    record: Record | None
    """From before it is throttled until it has been restored."""
    is_guaranteed: bool
    scheduler: str
    """This one's name, for its record."""
    is_record_outdated: bool = False
    """Someone else has resized the pod, and the stored record has yet to say so."""
    resized_by_another_at: float | None = None


def throttleability_of(pod: Json, scheduler_name: str) -> Throttleability | None:
    """None for a pod that neither opts in nor has anything to be restored."""
    share = throttle_share(annotations_of(pod).get(THROTTLE))
    record = record_of(pod)
    is_anothers = record is not None and record.scheduler != scheduler_name
    if is_anothers or (share is None and record is None):
        return None
    return Throttleability(
        share=share,
        obstacle=obstacle_in_the_spec(pod) or (None if record else obstacle_on_its_node(pod)),
        sizes=sizes_of(pod),
        record=record,
        is_guaranteed=is_guaranteed(pod),
        scheduler=scheduler_name,
        is_record_outdated=record is not None and record != stored_record_of(pod),
        resized_by_another_at=last_resized_by_another_at(pod),
    )
