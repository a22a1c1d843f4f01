"""What `KIND/NAME` stands for: one of a workload's pods, or else its template."""

from kube.client import Client
from kube.objects import Json, controller_of, has_ended, is_subdomain
from runtime.errors import InputError, nearest, quote
from webhook.rules.workloads import Workload, pod_path

_KINDS = {
    ("", "Pod"): "po",
    ("", "ReplicationController"): "rc",
    ("apps", "Deployment"): "deploy",
    ("apps", "ReplicaSet"): "rs",
    ("apps", "StatefulSet"): "sts",
    ("apps", "DaemonSet"): "ds",
    ("batch", "Job"): "job",
    ("batch", "CronJob"): "cj",
}
_SPELLINGS = {
    f"{word}{suffix}": (group, kind)
    for (group, kind), short in _KINDS.items()
    for word in (short, kind.lower(), f"{kind.lower()}s")
    for suffix in (("", f".{group}") if group else ("",))
}


def find(client: Client, text: str, namespace: str) -> tuple[Json | Workload, str | None]:
    """A pending pod comes first, and then the newest. With a note on which it is."""
    word, slash, name = text.rpartition("/")
    if not is_subdomain(name):
        raise InputError(f"{quote(text)} is not a pod's or a workload's name. For a file, use -f.")
    found = _SPELLINGS.get(word.lower() if slash else "pod")
    if found is None:
        remedy = nearest(word, _SPELLINGS) or f"one of {', '.join(_KINDS.values())}"
        raise InputError(f"{quote(word)} is not a kind of workload. Use {remedy}; for a file, -f.")
    group, kind = found
    api = f"/apis/{group}" if group else "/api"
    scope = f"v1/namespaces/{namespace}"
    obj = client.get(f"{api}/{scope}/{kind.lower()}s/{name}")
    if kind == "Pod":
        return obj, None
    pods = [pod for pod in client.items(f"/api/{scope}/pods") if _is_of(pod, kind, obj)]
    if not pods:
        note = f"{kind} {name} has no pods, so this is for its template."
        return Workload(kind, obj, pod_path(group, kind) or ()), note
    return max(pods, key=_interest), f"This is one of the {len(pods)} pod(s) of {kind} {name}."


def _is_of(pod: Json, kind: str, workload: Json) -> bool:
    """A selector may match others' pods too, so this goes by their owners."""
    metadata = workload["metadata"]
    owner = controller_of(pod) or {}
    middle = {"Deployment": "ReplicaSet", "CronJob": "Job"}.get(kind)
    if middle is None:
        return bool(owner.get("uid") == metadata["uid"])
    return owner.get("kind") == middle and owner["name"].rpartition("-")[0] == metadata["name"]


def _interest(pod: Json) -> tuple[bool, bool, str]:
    is_live = not (has_ended(pod) or "deletionTimestamp" in pod["metadata"])
    return is_live, not pod["spec"].get("nodeName"), pod["metadata"]["creationTimestamp"]
