"""An explanation, for people."""

from collections import defaultdict

from berth import terminal
from kube.objects import Json

_MOST_ROWS = 10
_TERMS = {
    "inFlight": "in flight",
    "reserved": "reserved",
    "holdback": "holdback",
    "incoming": "this pod",
}


def print_explanation(report: Json) -> None:
    terminal.say(f"Pod {report['pod']}", style="bold")
    terminal.say(_standing(report))
    admission = report["admission"]
    terminal.heading("Admission")
    labels = {"denials": "denied", "added": "adds", "warnings": "warning", "notes": "note"}
    for key, label in labels.items():
        for text in admission[key]:
            terminal.say(f"  {label}: {text}")
    if not any(admission.values()):
        terminal.say("  adds nothing")
    if "nodes" in report:
        _print_decision(report)
        _print_budgets(report)
        _print_ranking(report)
        _print_refusals(report["rejected"])


def _standing(report: Json) -> str:
    if decision := report.get("decision"):
        return (
            f"Bound to {report['node']}, with a score of {decision.get('score')} among "
            f"{decision.get('candidates')} candidates. The ranking below is as of now."
        )
    if report["node"]:
        return f"Bound to {report['node']}. The ranking below is as of now."
    return str(report["status"])


def _print_decision(report: Json) -> None:
    if "values" not in (decision := report.get("decision") or {}):
        return
    nodes = {each["name"]: each for each in (*report["nodes"], *report["rejected"])}
    chosen, second = nodes.get(report["node"], {}), decision.get("runnerUp")
    then, now = decision["values"] or {}, chosen.get("metrics", {})
    rows = [[f"Score of {report['node']}", _score(decision), _score(chosen)]]
    rows += [[f"  {name}", _past(then.get(name)), _past(now.get(name))] for name in {**then, **now}]
    if second:
        name = str(second.get("node"))
        rows.append(
            [f"Score of the runner-up, {name}", _score(second), _score(nodes.get(name, {}))]
        )
    rows.append(["Candidates", str(decision.get("candidates")), str(len(report["nodes"]))])
    terminal.heading("When it was placed, and now")
    terminal.table(["", "Then", "Now"], rows)
    for cause, count in (decision.get("refused") or {}).items():
        terminal.say(f"  Refused then: {count} {cause}")


def _score(node: Json) -> str:
    score, more = node.get("score"), node.get("preferences")
    if not isinstance(score, int | float):
        return "refused" if node else "gone"
    return f"{score:.1f}" + (
        f" {more:+.1f} preferences" if more and isinstance(more, float) else ""
    )


def _past(metric: Json | None) -> str:
    figures = {key: (metric or {}).get(key) for key in ("measured", "inFlight")}
    return _value(figures) if metric else ""


def _print_budgets(report: Json) -> None:
    if report["clusterMetrics"]:
        terminal.heading("Cluster metrics")
    for name, metric in report["clusterMetrics"].items():
        sites = {f"{name} at {site}": each for site, each in metric.get("sites", {}).items()}
        for subject in list(sites)[:_MOST_ROWS]:
            terminal.say(f"  {subject} {_budget(sites[subject])}")
        if len(sites) > _MOST_ROWS:
            terminal.say(f"  And {len(sites) - _MOST_ROWS} sites with more room; -o json has all.")
        if not sites:
            terminal.say(f"  {name} {_budget(metric)}")
    if report["blocked"]:
        terminal.heading(f"Paused: {report['blocked']}")


def _print_ranking(report: Json) -> None:
    nodes = report["nodes"]
    if not nodes:
        terminal.heading("No node can take this pod.")
        return
    by = "" if report["rankedBy"] == "metrics" else ", ranked by least allocated"
    terminal.heading(f"Nodes, best first{by}")
    shown = [n for at, n in enumerate(nodes) if at < _MOST_ROWS or n["name"] == report["node"]]
    rows: list[list[terminal.Cell]] = [
        [
            [node["name"], *["(ranked last)"] * node["rankedLast"]],
            *(f"{node[key]:.1f}" for key in ("total", "score", "preferences")),
            [_metric(name, each) for name, each in node["metrics"].items()],
        ]
        for node in shown
    ]
    metrics = "Metrics, and their part of the distance from ideal"
    terminal.table(["Node", "Total", "Score", "Preferences", metrics], rows, lines=True)
    if len(shown) < len(nodes):
        terminal.say(f"And {len(nodes) - len(shown)} more; -o json lists them all.")


def _print_refusals(rejected: list[Json]) -> None:
    by_reason = defaultdict(list)
    for node in rejected:
        by_reason[node["reason"]].append(node["name"])
    if by_reason:
        terminal.heading("Refused")
    for reason, names in by_reason.items():
        more = f" and {len(names) - _MOST_ROWS} more" if len(names) > _MOST_ROWS else ""
        terminal.say(f"  {', '.join(names[:_MOST_ROWS])}{more}: {reason}")


def _budget(site: Json) -> str:
    tolerance = "unknown" if site["tolerance"] is None else f"{site['tolerance']:g}"
    has_more_terms = site["headroom"] is not None and (site["reserved"] or site["holdback"])
    headroom = f", headroom {site['headroom']:.6g}" if has_more_terms else ""
    return f"{_value(site)}, tolerance {tolerance}{headroom}"


def _metric(name: str, metric: Json) -> str:
    scale = f"ideal {metric['ideal']:g}, worst {metric['worst']:g}, weight {metric['weight']:g}"
    return f"{metric['share']:4.0%} {name} {_value(metric)} ({scale})"


def _value(metric: Json) -> str:
    if metric["measured"] is None:
        return "has no value"
    parts = [f"{metric[key]:+.4g} {label}" for key, label in _TERMS.items() if metric.get(key)]
    return " ".join([f"{metric['measured']:.6g}", *parts])
