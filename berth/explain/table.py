"""An explanation, for people."""

from collections import defaultdict

from berth import terminal
from kube.objects import Json, dig
from scoring.model.wording import words_for_amount

_MOST_ROWS = 10
_DIGITS_OF_A_TERM = 4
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
    _print_decision(report)
    if "nodes" in report:
        _print_budgets(report)
        _print_ranking(report)
        _print_refusals(report["rejected"])


def _standing(report: Json) -> str:
    as_of_now = " The ranking below is as of now." if "nodes" in report else ""
    if decision := report.get("decision"):
        return (
            f"Bound to {report['node']}, with a score of {decision.get('score')} among "
            f"{decision.get('candidates')} candidates.{as_of_now}"
        )
    if report["node"]:
        return f"Bound to {report['node']}.{as_of_now}"
    return str(report["status"])


def _print_decision(report: Json) -> None:
    decision = report.get("decision") or {}
    if "values" not in decision:
        return
    has_ranking = "nodes" in report
    terminal.heading("When it was placed, and now" if has_ranking else "When it was placed")
    columns = ["", "Then", "Now"] if has_ranking else ["", "Then"]
    terminal.table(columns, [row[: len(columns)] for row in _then_and_now(report, decision)])
    for name, account in (decision.get("budgets") or {}).items():
        subject = f"{name} at {account['site']}" if account.get("site") else name
        terminal.say(f"  Then, {subject} {_budget(account, account.get('unit') or '')}")
    for cause, count in (decision.get("refused") or {}).items():
        terminal.say(f"  Refused then: {count} {cause}")


def _then_and_now(report: Json, decision: Json) -> list[list[str]]:
    ranked = report.get("nodes", [])
    nodes = {each["name"]: each for each in (*ranked, *report.get("rejected", ()))}
    chosen = nodes.get(report["node"], {})
    then = decision["values"] or {}
    now = chosen.get("metrics", {})
    rows = [[f"Score of {report['node']}", _score(decision), _score(chosen)]]
    for name in {**then, **now}:
        unit = _unit(report, "metrics", name)
        rows.append([f"  {name}", _past(then.get(name), unit), _past(now.get(name), unit)])
    if second := decision.get("runnerUp"):
        name = str(second.get("node"))
        rows.append(
            [f"Score of the runner-up, {name}", _score(second), _score(nodes.get(name, {}))]
        )
    rows.append(["Candidates", str(decision.get("candidates")), str(len(ranked))])
    return rows


def _unit(report: Json, section: str, name: str) -> str:
    return str(dig(report, "units", section, name) or "")


def _score(node: Json) -> str:
    score = node.get("score")
    more = node.get("preferences")
    if not isinstance(score, int | float):
        return "refused" if node else "gone"
    if more and isinstance(more, float):
        return f"{score:.1f} {more:+.1f} preferences"
    return f"{score:.1f}"


def _past(metric: Json | None, unit: str) -> str:
    figures = {key: (metric or {}).get(key) for key in ("measured", "inFlight")}
    return _value(figures, unit) if metric else ""


def _print_budgets(report: Json) -> None:
    if report["clusterMetrics"]:
        terminal.heading("Cluster metrics")
    for name, metric in report["clusterMetrics"].items():
        unit = _unit(report, "clusterMetrics", name)
        sites = {f"{name} at {site}": each for site, each in metric.get("sites", {}).items()}
        for subject in list(sites)[:_MOST_ROWS]:
            terminal.say(f"  {subject} {_budget(sites[subject], unit)}")
        if len(sites) > _MOST_ROWS:
            terminal.say(f"  And {len(sites) - _MOST_ROWS} sites with more room; -o json has all.")
        if not sites:
            terminal.say(f"  {name} {_budget(metric, unit)}")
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
            [node["name"], "(ranked last)"] if node["rankedLast"] else node["name"],
            *(f"{node[key]:.1f}" for key in ("total", "score", "preferences")),
            [
                _metric(name, each, _unit(report, "metrics", name))
                for name, each in node["metrics"].items()
            ],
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


def _budget(site: Json, unit: str) -> str:
    tolerance = site.get("tolerance")
    headroom = site.get("headroom")
    words = f"{_value(site, unit)}, tolerance "
    words += "unknown" if tolerance is None else words_for_amount(tolerance, unit)
    if headroom is not None and (site.get("reserved") or site.get("holdback")):
        words += f", headroom {words_for_amount(headroom, unit)}"
    return words


def _metric(name: str, metric: Json, unit: str) -> str:
    scale = f"ideal {metric['ideal']:g}, worst {metric['worst']:g}, weight {metric['weight']:g}"
    return f"{metric['share']:4.0%} {name} {_value(metric, unit)} ({scale})"


def _value(metric: Json, unit: str) -> str:
    if metric.get("measured") is None:
        return "has no value"
    parts = [words_for_amount(metric["measured"], unit)]
    for key, label in _TERMS.items():
        if amount := metric.get(key):
            sign = "+" if amount > 0 else ""
            parts.append(f"{sign}{words_for_amount(amount, unit, _DIGITS_OF_A_TERM)} {label}")
    return " ".join(parts)
