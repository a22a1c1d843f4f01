"""A ranking put into words and figures: for /v1/rank, the page and the verbose log."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from kube.objects import Json
from runtime.logs import Log, is_verbose
from scoring.model import topsis
from scoring.model.arrays import Mask
from scoring.model.draw import PodCost
from scoring.model.snapshot import Ranking, Snapshot

UNKNOWN_NODE = "node(s) are not known to the scorer yet"
_ROWS_ON_PAGE = 100
_NO_FIGURES = {"measured": None, "inFlight": 0.0, "incoming": 0.0, "tolerance": None}


def candidates_among(snapshot: Snapshot, names: Sequence[str] | None) -> tuple[Mask, list[str]]:
    """A mask of the named nodes (all, for None), and the names that the board lacks."""
    nodes = snapshot.criteria.nodes
    wanted = set(nodes if names is None else names)
    mask = np.fromiter((name in wanted for name in nodes), dtype=bool, count=len(nodes))
    return mask, sorted(wanted.difference(nodes))


def rank_report(
    snapshot: Snapshot, pod: PodCost, weights: Mapping[str, float], names: Sequence[str] | None
) -> Json:
    candidates, unknown = candidates_among(snapshot, names)
    ranking, spent = rank_within_budgets(snapshot, pod, weights, candidates)
    refused = np.flatnonzero(ranking.refused).tolist()
    report = _report(snapshot, pod, ranking, snapshot.order(ranking), refused, spent)
    report["blocked"] = snapshot.hold(pod, candidates | (not candidates.any()))
    report["rejected"] += [{"name": name, "reason": "no such node"} for name in unknown]
    return report


def rank_within_budgets(
    snapshot: Snapshot, pod: PodCost, weights: Mapping[str, float], candidates: Mask
) -> tuple[Ranking, dict[int, str]]:
    """Also gives the nodes that budgets refuse, with why. If they leave none, they refuse none."""
    spent = snapshot.spending.spent(pod) & candidates
    if not spent.any() or next(snapshot.spent_sites(pod, candidates), None) is not None:
        return snapshot.rank(pod, weights, candidates), {}
    nodes = np.flatnonzero(is_spent := spent.any(axis=0))
    sites = snapshot.budgets.site_of[spent.argmax(axis=0)[nodes], nodes].tolist()
    for_a_pod = pod.demand is not None
    words = {
        at: snapshot.spending.message(np.array([at]), for_a_pod=for_a_pod) for at in set(sites)
    }
    ranking = snapshot.rank(pod, weights, candidates & ~is_spent)
    reasons = {node: words[site] for node, site in zip(nodes.tolist(), sites, strict=True)}
    return ranking._replace(refused=ranking.refused | is_spent), reasons


def page_view(snapshot: Snapshot, weights: Mapping[str, float], search: str) -> Json:
    """The top of the ranking, so that a page left open costs little on a large fleet."""
    criteria, (everywhere, _) = snapshot.criteria, candidates_among(snapshot, None)
    pod = snapshot.plain_pod()
    ranking, spent = rank_within_budgets(snapshot, pod, weights, everywhere)
    lists = snapshot.order(ranking), np.flatnonzero(ranking.refused).tolist()
    ranked, refused = (
        [n for n in nodes if search in criteria.nodes[n]][:_ROWS_ON_PAGE] for nodes in lists
    )
    rows = zip(criteria.metrics, criteria.weight, criteria.applies, strict=True)
    return {
        **_report(snapshot, pod, ranking, ranked, refused, spent),
        "blocked": snapshot.hold(pod, everywhere),
        "totals": {"nodes": len(lists[0]), "rejected": len(lists[1])},
        # Where groups weigh a metric differently, its slider starts at the commonest weight.
        "weights": {name: statistics.mode(row[on].tolist()) for name, row, on in rows if on.any()},
    }


def refusal_reason(snapshot: Snapshot, ranking: Ranking, node: int) -> str:
    """All of a refused node's causes, with live values."""
    criteria, causes = snapshot.criteria, []
    for row, metric in enumerate(criteria.metrics):
        if ranking.past_worst[row, node]:
            ideal, worst = criteria.ideal[row, node], criteria.worst[row, node]
            measured = snapshot.measured.values[row, node]
            value = f"is {measured:g}"
            if (measured - ideal) / (worst - ideal) <= 1:
                projected = ideal + ranking.positions[row, node] * (worst - ideal)
                value = f"is {measured:g} and would reach {projected:g}"
            causes.append(f"{metric} {value}, past its worst of {worst:g}")
        elif snapshot.lacks_required[row, node]:
            causes.append(f"{metric} has no usable sample")
    return "; ".join(causes)


def _report(
    snapshot: Snapshot,
    pod: PodCost,
    ranking: Ranking,
    ranked: list[int],
    refused: list[int],
    spent: Mapping[int, str],
) -> Json:
    criteria, in_flight = snapshot.criteria, snapshot.share_in_flight
    details = _metric_details(snapshot, pod, ranking, ranked + refused)
    return {
        "rankedBy": ranking.basis,
        "nodes": [
            {
                "name": criteria.nodes[node],
                "score": float(ranking.scores[node]),
                "closeness": 0.0 if ranking.is_last[node] else float(ranking.closeness[node]),
                "rankedLast": bool(ranking.is_last[node]),
                "shareInFlight": float(in_flight[node]),
                "metrics": details[node],
            }
            for node in ranked
        ],
        "rejected": [
            {
                "name": criteria.nodes[n],
                "reason": "; ".join(
                    filter(None, [refusal_reason(snapshot, ranking, n), spent.get(n)])
                ),
                "metrics": details[n],
            }
            for n in refused
        ],
        "clusterMetrics": _budget_details(snapshot, pod),
        "preferenceWeights": criteria.preferences,
    }


def _budget_details(snapshot: Snapshot, pod: PodCost) -> Json:
    """Sites come with the least room first, and the first stands for its budget."""
    budgets, spending = snapshot.budgets, snapshot.spending
    incoming = spending.share_by_site(pod, np.ones(len(snapshot.criteria.nodes), dtype=bool))
    columns = {
        "measured": spending.values,
        "inFlight": spending.in_flight,
        "incoming": incoming,
        "tolerance": spending.tolerances,
    }
    figures = [
        dict(zip(columns, row, strict=True)) for row in np.array([*columns.values()]).T.tolist()
    ]
    room = np.nan_to_num(spending.tolerances - spending.values - spending.in_flight, nan=-np.inf)
    details: Json = {}
    for row, name in enumerate(budgets.names):
        sites = sorted(np.flatnonzero(budgets.site_rows == row).tolist(), key=room.__getitem__)
        details[name] = dict(figures[sites[0]] if sites else _NO_FIGURES)
        if not sites or budgets.site_names[sites[0]] is not None:
            details[name]["sites"] = {budgets.site_names[at]: figures[at] for at in sites}
    return details


def _metric_details(
    snapshot: Snapshot, pod: PodCost, ranking: Ranking, nodes: list[int]
) -> dict[int, Json]:
    criteria, incoming = snapshot.criteria, snapshot.incoming(pod)
    columns = {
        "value": snapshot.measured.values + snapshot.in_flight + incoming,
        "measured": snapshot.measured.values,
        "inFlight": snapshot.in_flight,
        "incoming": incoming,
        "ideal": criteria.ideal,
        "worst": criteria.worst,
        "weight": ranking.weighting.configured,
        "share": topsis.shares_of_distance(ranking.positions, ranking.weighting.normalised),
    }
    by_node = np.stack(list(columns.values())).transpose(2, 1, 0)[nodes].tolist()
    return {
        node: {
            metric: dict(zip(columns, values, strict=True))
            for metric, values, applies in zip(criteria.metrics, rows, flags, strict=True)
            if applies
        }
        for node, rows, flags in zip(
            nodes, by_node, criteria.applies.T[nodes].tolist(), strict=True
        )
    }


def log_ranking(log: Log, pod: str, snapshot: Snapshot, ranking: Ranking) -> None:
    if not is_verbose(log):
        return
    names = snapshot.criteria.nodes
    for node in np.flatnonzero(ranking.refused).tolist():
        reason = refusal_reason(snapshot, ranking, node)
        log.debug("node refused", pod=pod, node=names[node], reason=reason)
    scores = {
        names[node]: round(float(ranking.scores[node]), 2) for node in snapshot.order(ranking)
    }
    if scores:
        log.debug("nodes scored", pod=pod, scores=scores)


def log_hold(log: Log, pod: str, snapshot: Snapshot, reason: str) -> None:
    if is_verbose(log):
        names = ("/".join(filter(None, key)) for key in snapshot.budgets.site_keys)
        values = dict(zip(names, snapshot.spending.values, strict=False))
        log.debug("pod held", pod=pod, reason=reason, cluster_metrics=values)
