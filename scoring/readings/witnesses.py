"""The two queries that are asked beside one of the config's, however many nodes there are."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scoring.config.promql import Shape
from scoring.model.series import Series

POSITION = "berth_position"
"""On each of a witness's series: which selector or operand it is of."""
EARLIER = "berth_earlier"
"""On a series from before Berth began to ask: which of `EarlierPart`'s figures it is."""

# These only multiply a meter's series.
_WITHIN_A_METER = "cpu, mode"
_OF_CONTAINERS = (
    "container, container_id, container_name, container_namespace, exported_container, "
    "exported_namespace, exported_pod, id, image, name, namespace, pod, pod_id, pod_name, "
    "pod_namespace, uid"
)
WINDOWS_RECALLED = 60
# The look back is far heavier than the other queries, and may time out on a busy store.
_TRIES_TO_LOOK_BACK = 5


class EarlierPart(NamedTuple):
    """Times are by the store's clock."""

    labels: Mapping[str, str]
    last_value: float
    first_seen: float
    last_seen: float
    changes: float
    """From one window to the next."""
    last_above_0: float = math.nan


class Witnesses(NamedTuple):
    """None stands for one that was not asked, or that the store has never answered."""

    evaluated_at: float = 0.0
    """By the store's clock, as the stamps are."""
    stamps: Sequence[Series] | None = None
    """The time of each meter's newest sample."""
    parts: Sequence[Series] | None = None
    """What the query sums."""
    earlier_parts: Sequence[EarlierPart] = ()
    """What it summed before Berth began to ask."""
    tries_to_look_back: int = _TRIES_TO_LOOK_BACK
    """How many are left. It is 0 once one has worked."""
    answered: frozenset[str] = frozenset()
    """The names of those that the store has ever answered."""


def stamps_query(shape: Shape) -> str | None:
    without = f"{_WITHIN_A_METER}, {_OF_CONTAINERS}"
    return _together(
        f"max without ({without}) (timestamp({each.text}))" for each in shape.selectors
    )


def parts_query(shape: Shape) -> str | None:
    return _together(f"sum without ({_WITHIN_A_METER}) ({each.text})" for each in shape.operands)


def with_earlier_parts(query: str, window: float) -> str:
    """For a first poll, since a meter may have gone silent, or frozen, before Berth started."""
    step = max(round(window), 1)
    past = f"[{WINDOWS_RECALLED * step}s:{step}s]"
    figures = {
        "last_value": f"last_over_time(({query}){past})",
        "first_seen": f"min_over_time(timestamp({query}){past})",
        "last_seen": f"max_over_time(timestamp({query}){past})",
        "changes": f"changes(({query}){past})",
        "last_above_0": f"last_over_time((({query}) > 0){past})",
    }
    return " or ".join([query, *(_labelled(it, EARLIER, name) for name, it in figures.items())])


def earlier_parts_among(series: Iterable[Series]) -> list[EarlierPart]:
    by_labels = defaultdict[frozenset[tuple[str, str]], dict[str, float]](dict)
    for labels, value in series:
        if figure := labels.get(EARLIER):
            by_labels[frozenset(labels.items() - {(EARLIER, figure)})][figure] = value
    return [
        EarlierPart(labels=dict(labels), **figures)
        for labels, figures in by_labels.items()
        if {"labels", *figures, *EarlierPart._field_defaults} == set(EarlierPart._fields)
    ]


def _together(queries: Iterable[str]) -> str | None:
    labelled = (_labelled(query, POSITION, str(at)) for at, query in enumerate(queries))
    return " or ".join(labelled) or None


def _labelled(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", "{value}", "", "")'
