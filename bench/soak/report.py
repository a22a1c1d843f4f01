"""The tables that a run ends with."""

import itertools
from collections import Counter
from collections.abc import Sequence

from bench.markdown import print_table
from bench.soak import fleet
from bench.soak.plan import Kind
from bench.soak.record import Happening, Record
from bench.soak.verdicts import Verdict

_MOST_DETAILS = 8


def print_report(record: Record, verdicts: Sequence[Verdict]) -> None:
    faults = Counter(fault.kind for fault in record.faults)
    stalled_for = sum(stall.end - stall.start for stall in record.stalls)
    rows = [
        *([kind.value, str(faults[kind])] for kind in Kind),
        *([each.value, f"{record.counts[each]:,}"] for each in Happening),
        ["Supply above idle that was used", f"{_share_used(record):.0%}"],
        ["Stalls of the harness", f"{len(record.stalls)}, for {stalled_for:.0f} s"],
        ["Longest time between two looks at the draw", f"{_longest_gap(record):.1f} s"],
    ]
    print_table("What happened", ["", "Count"], rows)
    outcomes = [[verdict.claim, verdict.outcome.value] for verdict in verdicts]
    print_table("Verdicts", ["", "Outcome"], outcomes)

    for verdict in verdicts:
        if verdict.details:
            print(f"\n{verdict.claim}:")
        for detail in verdict.details[:_MOST_DETAILS]:
            print(f"- {detail}")
        if len(verdict.details) > _MOST_DETAILS:
            print(f"- and {len(verdict.details) - _MOST_DETAILS} more")


def _longest_gap(record: Record) -> float:
    pairs = itertools.pairwise(record.budgets[fleet.ROOM].draws)
    return max(after.at - before.at for before, after in pairs)


def _share_used(record: Record) -> float:
    used = 0.0
    supplied = 0.0
    for site in fleet.SITES:
        budget = record.budgets[site]
        idle = fleet.IDLE_WATTS * len(budget.nodes)
        used += sum(min(draw.watts, draw.supply) - idle for draw in budget.draws)
        supplied += sum(draw.supply - idle for draw in budget.draws)
    return used / supplied
