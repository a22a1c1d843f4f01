"""What a config asks for where a limit or a tolerance is passed."""

import numpy as np

from scoring.config.budgets import enforced
from scoring.config.criteria import Cell
from scoring.config.schema import Config, Source
from scoring.model.publication import Action, Criteria, Responses


def responses_of(config: Config, criteria: Criteria, cells: list[Cell]) -> Responses:
    args = config.args

    def response(source: Source) -> tuple[float, float]:
        action = Action[(source.on_breach or args.on_breach).upper()]
        return action, args.breach_for if source.breach_for is None else source.breach_for

    to_limits = np.zeros((*criteria.applies.shape, 2))
    for _, metric, row, nodes in cells:
        if metric.limit and criteria.enforces_limits:
            to_limits[row, nodes] = response(metric)
    to_budgets = np.reshape([response(each) for each in enforced(config).values()], (-1, 2))
    return Responses(to_limits, to_budgets, args.evictions_per_minute, args.scrape_interval)
