"""Findings on the queries' text, and on the meters behind them."""

from collections import defaultdict
from collections.abc import Iterator

from berth.check.findings import MOST_LISTED, Finding, listed
from scoring.config.promql import shape_of
from scoring.config.schema import Args
from scoring.readings.faults import Kind
from scoring.server.state import State

_UNJUDGED = "how old its samples are, nor whether a series is gone from under a sum"


def syntax_findings(args: Args) -> Iterator[Finding]:
    """With no store to ask."""
    for name, query in args.written_queries():
        if error := shape_of(query).error:
            remedy = "If it is in your store's own dialect, check it without --offline."
            yield Finding("problem", f"a query of {name}", f"It is not PromQL: {error}. {remedy}")


def reading_findings(state: State, now: float) -> Iterator[Finding]:
    yield from _unjudged(state)
    by_kind = defaultdict(list)
    for name, fault in state.measurer.faults():
        by_kind[name, fault.kind].append(fault)
    for (name, kind), faults in by_kind.items():
        # One look cannot tell a slow scrape from one that has stopped, until maxAge has passed.
        oldest = max(now - each.since for each in faults)
        is_minor = kind is Kind.DOUBLED or (
            kind is Kind.OLD and oldest <= state.config.args.max_age
        )
        for fault in faults[:MOST_LISTED]:
            subject = f"a meter of {name}, {fault.place}".rstrip(", ")
            yield Finding("note" if is_minor else "problem", subject, fault.words(now))
        if rest := [each.place for each in faults[MOST_LISTED:]]:
            yield Finding("note", f"more meters of {name}", f"The same: {listed(rest, 'meter')}.")


def _unjudged(state: State) -> Iterator[Finding]:
    args = state.config.args
    judged = args.judged_queries()
    for name, query in args.written_queries():
        result = state.result(query)
        if query not in judged or not result.good:
            continue
        subject = f"a query of {name}"
        shape = shape_of(query)
        witnesses = result.witnesses
        lacks_stamps = shape.selectors and witnesses.stamps is None
        if shape.error:
            text = f"It runs, but is not PromQL as Berth reads it: {shape.error}."
            yield Finding("note", subject, f"{text} So Berth cannot judge {_UNJUDGED}.")
        elif lacks_stamps or (shape.operands and witnesses.parts is None):
            text = "The store refused a query about its series."
            yield Finding("note", subject, f"{text} So Berth cannot judge {_UNJUDGED}.")
        elif any(each.is_summed and each.factor is None for each in shape.operands):
            text = (
                "It is not linear in what it sums. While one of those series is gone, Berth takes "
                "the whole value to be no better than it last was."
            )
            yield Finding("note", subject, text)
