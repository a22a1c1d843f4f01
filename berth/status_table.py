"""The status, for people."""

from berth import terminal
from kube.objects import Json
from scoring.model.wording import words_for_amount

_MOST_ROWS = 15
_MOST_PODS = 3
_HEADROOM_COLUMNS = {"headroom": "Headroom", "reserved": "Reserved", "holdback": "Holdback"}
_BUDGET_COLUMNS = {
    "measured": "Measured",
    "inFlight": "In flight",
    "tolerance": "Tolerance",
    **_HEADROOM_COLUMNS,
}
_LIMIT_COLUMNS = {"value": "Value", "inFlight": "In flight", "limit": "Limit", **_HEADROOM_COLUMNS}
_START_STATES = {True: "backing off", False: "starting"}


def print_status(status: Json) -> None:
    for problem in status["problems"]:
        terminal.say(problem, style="bold red")
    if status["configIsCurrent"] is False:
        terminal.say(
            "The config's last edit is rejected. The scorer's log says why.", style="bold red"
        )
    if status["outage"]:
        terminal.say(f"Paused: {status['outage']}.", style="bold red")
    _section(
        "Budgets",
        ["Budget", "Site", *_BUDGET_COLUMNS.values()],
        [[e["name"], e["site"], *_figures(e, _BUDGET_COLUMNS)] for e in status["budgets"]],
    )
    if status["budgets"] and not status["leader"]:
        terminal.say("  No leading scheduler has reported, so these are the scorer's own counts.")
    _print_last_words(status["budgets"])
    if curtailments := status["curtailments"]:
        _section(
            "Curtailments",
            ["Budget", "Tolerance", "From", "Until", "State"],
            [_curtailment_row(each) for each in curtailments],
        )
    if faults := status["faults"]:
        _section(
            "Meters at fault",
            ["Metric", "Meter", "Fault"],
            [[e["metric"], e["place"], e["message"]] for e in faults],
        )
    _section(
        "Nodes past a limit",
        ["Node", "Metric", "Value", "Limit"],
        [
            [e["node"], e["metric"], _amount(e, "value"), _amount(e, "limit")]
            for e in status["pastLimits"]
        ],
    )
    _print_last_words(status["pastLimits"])
    if held := status["heldLimits"]:
        _section(
            "Nodes with room kept",
            ["Node", "Metric", *_LIMIT_COLUMNS.values()],
            [[e["node"], e["metric"], *_figures(e, _LIMIT_COLUMNS)] for e in held],
        )
    if not_started := status["notStarted"]:
        _section(
            "Pods that are charged, and have not started",
            ["Pod", "Node", "State"],
            [[e["pod"], e["node"], _START_STATES[e["backingOff"]]] for e in not_started],
        )
    if throttled := status["throttled"]:
        _section(
            "Throttled pods",
            ["Pod", "Node", "Of its usual CPU"],
            [[e["pod"], e["node"], f"{e['pace']:.0%}"] for e in throttled],
        )
    _section(
        "Waiting pods",
        ["Pods", "Oldest", "Reason", "Cause", "Among them"],
        [_waiting_row(each) for each in status["waiting"]],
    )
    _section(
        "Recent evictions",
        ["Age", "Pod", "Why"],
        [[terminal.age(e["ageSeconds"]), e["pod"], e["message"]] for e in status["evictions"]],
    )


def _section(title: str, columns: list[str], rows: list[list[terminal.Cell]]) -> None:
    terminal.heading(title if rows else f"{title}: none seen")
    if rows:
        terminal.table(columns, rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        terminal.say(f"And {len(rows) - _MOST_ROWS} more; -o json lists them.")


def _print_last_words(entries: list[Json]) -> None:
    for told in filter(None, (each["relief"] for each in entries[:_MOST_ROWS])):
        terminal.say(f"  {terminal.age(told['ageSeconds'])} ago: {told['message']}")


def _curtailment_row(entry: Json) -> list[terminal.Cell]:
    tolerance = entry["tolerance"]
    return [
        entry["budget"],
        tolerance if isinstance(tolerance, str) else _amount(entry, "tolerance"),
        entry["from"],
        entry["until"],
        "in force" if entry["inForce"] else "next",
    ]


def _waiting_row(cause: Json) -> list[terminal.Cell]:
    pods = cause["pods"]
    names = [each["name"] for each in pods[:_MOST_PODS]]
    oldest = terminal.age(pods[0]["ageSeconds"])
    return [str(cause["count"]), oldest, cause["reason"], cause["message"], names]


def _figures(entry: Json, columns: dict[str, str]) -> list[str]:
    return [_amount(entry, key) for key in columns]


def _amount(entry: Json, key: str) -> str:
    return "unknown" if entry[key] is None else words_for_amount(entry[key], entry["unit"])
