"""What the scheduler has been doing, read from the conditions and events that it leaves."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kube.annotations import BREACH_METRIC, BREACH_PLACE, BREACHED, EVICTED
from kube.client import ApiError, Client
from kube.objects import Json, annotations_of, condition, key_of, parse_time

_MOST_PODS_NAMED = 20
_MOST_EVICTIONS = 50
_UNTRIED = {"reason": "NotTried", "message": "No scheduler has looked at it. Is one leading?"}


class Activity(NamedTuple):
    waiting: list[Json]
    evictions: list[Json]
    breaches: dict[tuple[str, str], Json]
    """The last word on each, by metric and place."""
    problems: list[str]

    def beside(self, standing: Json) -> Json:
        """The whole status. A breach's event is shown only while the breach lasts."""

        def with_relief(entry: Json, *key: str, is_over: bool = True) -> Json:
            return {**entry, "relief": self.breaches.get((key[0], key[1])) if is_over else None}

        return {
            "outage": standing["outage"],
            "budgets": [
                with_relief(each, each["name"], each["site"], is_over=_is_over(each))
                for each in standing["budgets"]
            ],
            "pastLimits": [with_relief(e, e["metric"], e["node"]) for e in standing["pastLimits"]],
            "waiting": self.waiting,
            "evictions": self.evictions,
            "problems": self.problems,
        }


def read_activity(client: Client, scheduler_name: str) -> Activity:
    found = Activity([], [], {}, [])
    try:
        found.waiting.extend(_waiting(client, scheduler_name))
    except ApiError as error:
        found.problems.append(f"Waiting pods cannot be listed: {error}")
    try:
        evictions = _events(client, scheduler_name, EVICTED, "")[-_MOST_EVICTIONS:]
        for event, told in reversed(evictions):
            found.evictions.append({"pod": key_of({"metadata": event["regarding"]}), **told})
        for event, told in _events(client, scheduler_name, BREACHED, "/namespaces/default"):
            about = annotations_of(event)
            found.breaches[about.get(BREACH_METRIC, ""), about.get(BREACH_PLACE, "")] = told
    except ApiError as error:
        found.problems.append(f"Evictions cannot be listed: {error}")
    return found


def _waiting(client: Client, scheduler_name: str) -> Iterator[Json]:
    """By cause, with the longest wait first."""
    fields = f"spec.nodeName=,spec.schedulerName={scheduler_name},status.phase=Pending"
    by_cause = defaultdict(list)
    for pod in client.items("/api/v1/pods", {"fieldSelector": fields}):
        said = condition(pod, "PodScheduled") or _UNTRIED
        born = parse_time(pod["metadata"]["creationTimestamp"])
        by_cause[said.get("reason", ""), said.get("message", "")].append((born, key_of(pod)))
    for (reason, message), pods in sorted(by_cause.items(), key=lambda pair: min(pair[1])):
        named = [
            {"name": name, "ageSeconds": _age(client, born)}
            for born, name in sorted(pods)[:_MOST_PODS_NAMED]
        ]
        yield {"reason": reason, "message": message, "count": len(pods), "pods": named}


def _events(client: Client, controller: str, reason: str, scope: str) -> list[tuple[Json, Json]]:
    """The oldest first, each with its message and its age."""
    query = {"fieldSelector": f"reason={reason},reportingController={controller}"}
    events = client.items(f"/apis/events.k8s.io/v1{scope}/events", query)
    timed = (e for e in events if e.get("eventTime") and (e.get("regarding") or {}).get("name"))
    return [
        (e, {"message": e.get("note", ""), "ageSeconds": _age(client, parse_time(e["eventTime"]))})
        for e in sorted(timed, key=lambda each: each["eventTime"])
    ]


def _age(client: Client, time: float) -> int:
    return max(round(client.now() - time), 0)


def _is_over(budget: Json) -> bool:
    value, tolerance = budget["measured"], budget["tolerance"]
    return value is not None and tolerance is not None and value > tolerance
