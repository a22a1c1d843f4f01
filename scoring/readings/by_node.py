"""What each node adds to a budget whose query only sums the nodes' own meters."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from scoring.readings.faults import Kind
from scoring.readings.meters import Scene
from scoring.readings.parts import Flaw, Part


def values_by_node(parts: Iterable[Part], flaws: Sequence[Flaw], scene: Scene) -> dict[str, float]:
    """NaN for a node whose meter is at fault. Empty if some meter is no single node's."""
    values = defaultdict[str, float](float)
    targets = defaultdict(set)
    for part in parts:
        if part.meter.node is None:
            return {}
        values[part.meter.node] += (part.operand.factor or 0.0) * part.value
        targets[part.meter].add(part.target(scene))

    at_fault = {flaw.fault.meter for flaw in flaws}
    # Such meters are other machines', and name the node of the proxy that scrapes them.
    if any(len(found) > 1 and meter not in at_fault for meter, found in targets.items()):
        return {}
    for flaw in flaws:
        is_a_copy = flaw.fault.kind is Kind.DOUBLED and not flaw.held
        excess = (flaw.operand.factor or 0.0) * flaw.counted if is_a_copy else math.nan
        values[flaw.fault.meter.node or ""] -= excess
    return dict(values)
