"""Findings on each budget: how it is set up, and how each of its sites stands."""

import math
from collections.abc import Iterator

from berth.check.findings import MOST_LISTED, Finding, listed
from scoring.config.budgets import selected_columns
from scoring.config.schema import Args
from scoring.config.sources import Budget
from scoring.model.budget_accounts import BudgetAccounts
from scoring.model.wording import words_for_amount
from scoring.server.state import State


def budget_findings(
    state: State, accounts: BudgetAccounts, *, is_enforced: bool
) -> Iterator[Finding]:
    for row, name in enumerate(accounts.layout.names):
        budget = state.config.args.cluster_metrics[name]
        subject = f"clusterMetrics.{name}"
        if failures := list(_failures(state, budget)):
            yield from (Finding("problem", subject, text) for text in failures)
        else:
            effect = _effect(budget) if is_enforced else None
            yield from _sites(subject, budget, accounts, row, effect)
        yield from (Finding("note", subject, text) for text in _doubts(state, budget))


def _queries(budget: Budget) -> dict[str, str]:
    queries = {"query": budget.query, "toleranceQuery": budget.tolerance_query}
    return {key: query for key, query in queries.items() if query}


def _failures(state: State, budget: Budget) -> Iterator[str]:
    for key, query in _queries(budget).items():
        if error := state.result(query).error:
            yield f"The {key} failed: {error}"


def _sites(
    subject: str, budget: Budget, accounts: BudgetAccounts, row: int, effect: str | None
) -> Iterator[Finding]:
    """`effect` says what being over does to pods, if the budget is enforced."""
    found: dict[str | None, Finding] = {}
    shown = accounts.shown()
    for at in accounts.layout.sites_of(row):
        site = accounts.layout.site_names[at]
        where = subject if site is None else f"{subject} at {site}"
        found[site] = _standing(
            where, budget, site, shown.measured[at], shown.tolerance[at], effect
        )
    sites = sorted(found, key=lambda site: found[site].level == "ok")
    yield from (found[site] for site in sites[:MOST_LISTED])
    for level, words in (("problem", "Also over, or with no value"), ("ok", "Also within it")):
        if rest := [str(site) for site in sites[MOST_LISTED:] if found[site].level == level]:
            yield found[rest[0]]._replace(subject=subject, text=f"{words}: {listed(rest, 'site')}.")


def _standing(
    subject: str,
    budget: Budget,
    site: str | None,
    value: float,
    tolerance: float,
    effect: str | None,
) -> Finding:
    if math.isnan(value) or math.isnan(tolerance):
        key = "query" if math.isnan(value) else "toleranceQuery"
        label = "" if site is None else f' with {budget.site_label}="{site}"'
        remedy = "its names" if site is None else "its names, and topologyLabel"
        return Finding(
            "problem",
            subject,
            f"The {key} has no value{label}, or one that cannot be used: check {remedy}.",
        )
    unit = budget.known_unit or ""
    standing = (
        f"It is {words_for_amount(value, unit)}, "
        f"and its tolerance is {words_for_amount(tolerance, unit)}."
    )
    if value <= tolerance or effect is None:
        return Finding("ok", subject, standing)
    return Finding("problem", subject, f"{standing} {effect}")


def _effect(budget: Budget) -> str:
    selectors = (budget.node_selector, budget.pod_selector, budget.namespace_selector)
    is_narrow = budget.topology_key or any(each.requirements for each in selectors)
    if is_narrow or budget.exempt_priority is not None:
        return "The pods that it holds cannot use its nodes."
    return "All pods wait."


def _doubts(state: State, budget: Budget) -> Iterator[str]:
    fleet = state.view.fleet
    nodes = [fleet.nodes[column] for column in selected_columns(budget, fleet)]
    if budget.node_selector.requirements and not nodes:
        yield "Its nodeSelector matches no node, so it holds no pod."
    if key := budget.topology_key:
        if outside := [node.name for node in nodes if key not in node.labels]:
            yield f"It does not cover the nodes that lack the label {key}. {listed(outside)}."
    else:
        for name, query in _queries(budget).items():
            count = len(state.result(query).good)
            if count > 1:
                yield (
                    f"The {name} gives {count} series, and only the strictest counts, on every "
                    "node. Sum them, or set topologyKey for a budget at each site."
                )
    yield from fails_open(state.config.args, budget)


def fails_open(args: Args, budget: Budget) -> Iterator[str]:
    if not args.holds_without(budget):
        yield (
            "It fails open: under its onOutage: schedule, it holds no pod while it has no "
            "value. Set onOutage: hold on it to make pods wait instead."
        )
