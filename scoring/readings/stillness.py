"""Pods that have started behind a power meter which has not moved since.

A slow or a coarse meter stands still for long, so nothing tells when one has frozen. Either way it
has yet to show those pods. They stay in flight until it moves, and it is otherwise believed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scoring.readings.meters import Outputs, Scene
from scoring.readings.parts import Part
from scoring.readings.rhythm import Rhythm


class Source(NamedTuple):
    """All the meters that a pod could show on."""

    output: int
    """The position in the result that they go into."""
    node: str | None
    """None for a pod on any node."""


class Unshown(NamedTuple):
    source: Source
    since: float
    """When the first of its pods started."""
    rhythm: Rhythm
    """Of the meter that moved last."""


def sources_of(parts: Iterable[Part], outputs: Outputs) -> dict[Source, list[Rhythm]]:
    """One GPU or outlet may rest while another shows the pod, so meters are taken together."""
    by_node = defaultdict[Source, list[Rhythm]](list)
    whole = defaultdict[int, list[Rhythm]](list)
    for part in parts:
        for output in outputs.fed_by(part.labels):
            by_node[Source(output, part.meter.node)].append(part.rhythm)
            whole[output].append(part.rhythm)
    return {source: own if source.node else whole[source.output] for source, own in by_node.items()}


def unshown_by(sources: Mapping[Source, Sequence[Rhythm]], scene: Scene) -> Iterator[Unshown]:
    for source, rhythms in sources.items():
        latest = max(rhythms, key=lambda each: each.changed_at)
        # Half a window is allowed for scraping.
        is_still = scene.now - latest.changed_at > scene.window / 2
        if is_still and any(each.is_known_to_move for each in rhythms):
            since = scene.pods.first_start(source.node, after=latest.changed_at)
            if since < scene.now:
                yield Unshown(source, since=since, rhythm=latest)
