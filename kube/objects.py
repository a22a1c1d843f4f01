"""Reading Kubernetes objects as the plain JSON that they arrive in."""

import functools
import re
import sys
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]

# The API server puts this, the user agent, beside the fields that Berth writes.
FIELD_MANAGER = "berth"

HOSTNAME_LABEL = "kubernetes.io/hostname"
ZONE_LABEL = "topology.kubernetes.io/zone"

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_NAME_PATTERN = re.compile(_NAME)
_SUBDOMAIN_PATTERN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_GENERATED_SUFFIX = re.compile(r"-[0-9bcdfghjklmnpqrstvwxz]{6,10}$")
# They are to the second, so the pods of a burst share a few.
_TIMES_REMEMBERED = 256

NAME_RULE = "at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"


def dig(value: Any, *path: str) -> Any:
    """The value at `path`, or None where any step is missing or is no mapping."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def is_name(text: str) -> bool:
    """Whether `text` can be a non-empty label value."""
    return _NAME_PATTERN.fullmatch(text) is not None


def is_subdomain(text: str) -> bool:
    return len(text) <= 253 and _SUBDOMAIN_PATTERN.fullmatch(text) is not None


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return is_name(name) and (not slash or is_subdomain(prefix))


def key_of(obj: Json) -> str:
    """`namespace/name`, or the name alone for an object that has no namespace."""
    name: str = obj["metadata"]["name"]
    namespace = obj["metadata"].get("namespace")
    return f"{namespace}/{name}" if namespace else name


def controller_of(obj: Json) -> Json | None:
    owners: list[Json] = obj["metadata"].get("ownerReferences") or []
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def path_of_pod(pod: Json) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])


def workload_of(pod: Json) -> str:
    """What a workload's pods share through its roll-outs and runs. Empty for a bare pod."""
    if (owner := controller_of(pod)) is None:
        return ""
    name = owner.get("name") or ""
    if owner.get("kind") in ("ReplicaSet", "Job"):  # Those end in a hash, or a CronJob's time.
        name = _GENERATED_SUFFIX.sub("", name)
    return sys.intern(f"{pod['metadata'].get('namespace')}/{name}")


def condition(pod: Json, kind: str) -> Json | None:
    conditions: list[Json] = dig(pod, "status", "conditions") or []
    for entry in conditions:
        if entry.get("type") == kind:
            return entry
    return None


def has_ended(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


@functools.lru_cache(maxsize=_TIMES_REMEMBERED)
def parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_micro_time(seconds: float) -> str:
    """Kubernetes' MicroTime, which needs exactly six fractional digits."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def annotations_of(obj: Json) -> dict[str, str]:
    return {key: text or "" for key, text in (dig(obj, "metadata", "annotations") or {}).items()}
