"""What a config asks for where a limit or a tolerance is passed."""

import numpy as np

from scoring.config.criteria import Cell
from scoring.config.schema import Args
from scoring.config.sources import Source
from scoring.model.publication import Criteria, OnBreach, Responses


def responses_of(args: Args, criteria: Criteria, cells: list[Cell]) -> Responses:
    on_limit = np.full(criteria.applies.shape, OnBreach.IGNORE, dtype=np.int64)
    limit_breach_for = np.zeros(criteria.applies.shape)
    for cell in cells:
        if cell.metric.limit:
            on_limit[cell.row, cell.nodes] = _on_breach(cell.metric, args)
            limit_breach_for[cell.row, cell.nodes] = _breach_for(cell.metric, args)
    budgets = args.cluster_metrics.values()
    return Responses(
        on_limit=on_limit,
        limit_breach_for=limit_breach_for,
        on_budget=np.array([_on_breach(each, args) for each in budgets], dtype=np.int64),
        budget_breach_for=np.array([_breach_for(each, args) for each in budgets], dtype=float),
        evictions_per_minute=args.evictions_per_minute,
        scrape_interval=args.scrape_interval,
    )


def _on_breach(source: Source, args: Args) -> OnBreach:
    return OnBreach[(source.on_breach or args.on_breach).upper()]


def _breach_for(source: Source, args: Args) -> float:
    return args.breach_for if source.breach_for is None else source.breach_for
