"""What the scheduler has been doing, read from the conditions and events that it leaves."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from kube.annotations import BREACH_METRIC, BREACH_PLACE, BREACHED, EVICTED
from kube.client import ApiError, Client
from kube.gate import BUDGET_GATE, gates_of
from kube.objects import Json, annotations_of, condition, dig, key_of, parse_time
from kube.watch import UNBOUND
from scoring.model.wording import without_figures

_MOST_PODS_NAMED = 20
_MOST_EVICTIONS = 50
_UNTRIED = {"reason": "NotTried", "message": "No scheduler has looked at it. Is one leading?"}


@dataclass
class Activity:
    waiting: list[Json] = field(default_factory=list)
    evictions: list[Json] = field(default_factory=list)
    """The latest of them."""
    eviction_count: int = 0
    breaches: dict[tuple[str, str], Json] = field(default_factory=dict)
    """The last word on each, by metric and by node or site."""
    problems: list[str] = field(default_factory=list)

    def beside(self, standing: Json, search: str = "") -> Json:
        """The whole status, with the waiting pods that have this in their names.

        A breach's event is shown only while the breach lasts.
        """
        budgets = []
        for each in standing["budgets"]:
            told = self.breaches.get((each["name"], each["site"])) if is_over(each) else None
            budgets.append({**each, "relief": told})
        past_limits = [
            {**each, "relief": self.breaches.get((each["metric"], each["node"]))}
            for each in standing["pastLimits"]
        ]
        return {
            **standing,
            "budgets": budgets,
            "pastLimits": past_limits,
            "waiting": list(filter(None, (_named(each, search) for each in self.waiting))),
            "evictions": self.evictions,
            "problems": self.problems,
        }


def read_activity(client: Client, scheduler_name: str) -> Activity:
    found = Activity()
    try:
        found.waiting.extend(_waiting(client, scheduler_name))
    except ApiError as error:
        found.problems.append(f"Waiting pods cannot be listed: {error}")
    try:
        evictions = _events(client, scheduler_name, EVICTED, scope="")
        found.eviction_count = len(evictions)
        for event in reversed(evictions[-_MOST_EVICTIONS:]):
            pod = key_of({"metadata": event["regarding"]})
            metric, place = _account_of(event)
            told = _told(client, event)
            found.evictions.append({"pod": pod, "metric": metric, "place": place, **told})
        for event in _events(client, scheduler_name, BREACHED, scope="/namespaces/default"):
            found.breaches[_account_of(event)] = _told(client, event)
    except ApiError as error:
        found.problems.append(f"Evictions cannot be listed: {error}")
    return found


def _waiting(client: Client, scheduler_name: str) -> Iterator[Json]:
    """By cause, with the longest wait first."""
    by_cause = defaultdict(list)
    for pod in client.items("/api/v1/pods", UNBOUND):
        is_gated = BUDGET_GATE in gates_of(pod["spec"])
        if not (is_gated or pod["spec"].get("schedulerName") == scheduler_name):
            continue
        said = condition(pod, "PodScheduled") or _UNTRIED
        born = parse_time(pod["metadata"]["creationTimestamp"])
        message = said.get("message", "")
        cause = (said.get("reason", ""), without_figures(message))
        by_cause[cause].append((born, key_of(pod), message))
    for (reason, message), pods in sorted(by_cause.items(), key=lambda pair: min(pair[1])):
        named = [
            {"name": name, "ageSeconds": _age(client, born), "message": its_own}
            for born, name, its_own in sorted(pods)
        ]
        yield {"reason": reason, "message": message, "count": len(pods), "pods": named}


def _named(cause: Json, search: str) -> Json | None:
    found = [pod for pod in cause["pods"] if search in pod["name"]]
    return {**cause, "count": len(found), "pods": found[:_MOST_PODS_NAMED]} if found else None


def _account_of(event: Json) -> tuple[str, str]:
    about = annotations_of(event)
    return about.get(BREACH_METRIC, ""), about.get(BREACH_PLACE, "")


def _events(client: Client, controller: str, reason: str, *, scope: str) -> list[Json]:
    """The oldest first."""
    query = {"fieldSelector": f"reason={reason},reportingController={controller}"}
    events = client.items(f"/apis/events.k8s.io/v1{scope}/events", query)
    usable = (each for each in events if each.get("eventTime") and dig(each, "regarding", "name"))
    return sorted(usable, key=lambda each: each["eventTime"])


def _told(client: Client, event: Json) -> Json:
    age = _age(client, parse_time(event["eventTime"]))
    return {"message": event.get("note", ""), "ageSeconds": age}


def _age(client: Client, time: float) -> int:
    return max(round(client.now() - time), 0)


def is_over(budget: Json) -> bool:
    value = budget["measured"]
    tolerance = budget["tolerance"]
    return value is not None and tolerance is not None and value > tolerance
