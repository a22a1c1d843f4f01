"""The parts of a sum that are one meter's, counted more than once."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from scoring.readings.faults import Kind
from scoring.readings.meters import SCRAPE_LABELS, SCRAPERS, Scene
from scoring.readings.parts import Flaw, Part


def doubles_among(parts: Sequence[Part], scene: Scene) -> Iterator[Flaw]:
    """Of each set of them, the highest stands."""
    summed = [each for each in parts if each.operand.is_summed]
    summed.sort(key=lambda each: -each.value)
    yield from _scraped_twice(summed, scene)
    yield from _left_over(summed)


def _scraped_twice(parts: Sequence[Part], scene: Scene) -> Iterator[Flaw]:
    """Two jobs on one target. Each may add labels of its own, so only the common ones count."""
    keys_by_scraper = defaultdict[tuple[str | None, ...], set[str]](set)
    for part in parts:
        keys_by_scraper[_scraper_of(part)].update(part.labels)
    if len(keys_by_scraper) < 2:
        return

    on_one_target = defaultdict(list)
    for part in parts:
        target = part.target(scene)
        # Any factor but a change of unit may be the query's own way to count them once.
        factor = part.operand.factor
        if (target or part.meter.node) and factor and math.log10(abs(factor)).is_integer():
            on_one_target[part.meter.position, part.meter.node, target].append(part)

    for group in on_one_target.values():
        scrapers = set(map(_scraper_of, group))
        if len(scrapers) < 2:
            continue
        common = set.intersection(*(keys_by_scraper[each] for each in scrapers)) - SCRAPE_LABELS
        firsts: dict[frozenset[tuple[str, str]], Part] = {}
        for part in group:
            own = part.labels.items() if part.follows else part.meter.labels
            first = firsts.setdefault(frozenset(each for each in own if each[0] in common), part)
            if _scraper_of(part) != _scraper_of(first):
                yield part.flaw(Kind.DOUBLED, counted=part.value)


def _left_over(parts: Sequence[Part]) -> Iterator[Flaw]:
    """An exporter's last pod can stay in a sum for minutes, beside its next.

    Under a range the two make up one meter, so it still counts for admission.
    """
    firsts: dict[object, Part] = {}
    for part in parts:
        if part.meter.node and not part.follows and "pod" in part.labels:
            first = firsts.setdefault((part.meter, _scraper_of(part)), part)
            if part.labels["pod"] != first.labels["pod"]:
                yield part.flaw(Kind.DOUBLED, counted=part.value, held=part.value)


def _scraper_of(part: Part) -> tuple[str | None, ...]:
    return tuple(map(part.labels.get, SCRAPERS))
