"""Power meters that are known to move, and have not for a while.

A slow or a coarse meter stands still for long, so nothing tells when one has frozen. Either way it
has yet to show the pods that started since. It is otherwise believed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scoring.readings.meters import Outputs, Scene
from scoring.readings.parts import Part
from scoring.readings.rhythm import Rhythm


class Source(NamedTuple):
    """All the meters that a pod could show on."""

    output: int
    """The position in the result that they go into."""
    node: str | None
    """None for a pod on any of its nodes."""


def sources_of(parts: Iterable[Part], outputs: Outputs) -> dict[Source, list[Rhythm]]:
    """One GPU or outlet may rest while another shows the pod, so meters are taken together."""
    by_node = defaultdict[Source, list[Rhythm]](list)
    whole = defaultdict[int, list[Rhythm]](list)
    for part in parts:
        for output in outputs.fed_by(part.labels):
            by_node[Source(output, part.meter.node)].append(part.rhythm)
            whole[output].append(part.rhythm)
    return {source: own if source.node else whole[source.output] for source, own in by_node.items()}


def last_to_move(rhythms: Sequence[Rhythm], scene: Scene) -> Rhythm | None:
    """Of one source's meters, if they all stand still. Half a window is allowed for scraping."""
    latest = max(rhythms, key=lambda each: each.changed_at)
    is_still = scene.now - latest.changed_at > scene.window / 2
    return latest if is_still and any(each.is_known_to_move for each in rhythms) else None
