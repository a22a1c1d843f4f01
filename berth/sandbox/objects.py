"""Small Kubernetes objects to put in the sandbox."""

from collections.abc import Mapping
from typing import Any

from kube.objects import HOSTNAME_LABEL, Json
from kube.resources import is_device
from webhook.rules.model import ENABLED, INJECTION_LABEL

Strings = Mapping[str, str]


def namespace(name: str, annotations: Strings | None = None, *, mode: str | None = ENABLED) -> Json:
    labels = {INJECTION_LABEL: mode} if mode else {}
    metadata = {"name": name, "labels": labels, "annotations": dict(annotations or {})}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def node(
    name: str, labels: Strings | None = None, *, allocatable: Strings | None = None, **spec: Any
) -> Json:
    resources = {"cpu": "8", "memory": "16Gi", "pods": "110", **(allocatable or {})}
    metadata = {"name": name, "labels": {HOSTNAME_LABEL: name, **(labels or {})}}
    ready = [{"type": "Ready", "status": "True"}]
    status = {"capacity": resources, "allocatable": resources, "conditions": ready}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": spec,
        "status": status,
    }


def taint(key: str, value: str = "", effect: str = "NoSchedule") -> Json:
    return {"key": key, "value": value, "effect": effect}


def container(name: str = "app", requests: Strings | None = None, **fields: Any) -> Json:
    requests = dict(requests or {})
    # Kubernetes wants a limit equal to the request for whatever cannot be overcommitted.
    limits = {key: text for key, text in requests.items() if is_device(key) or "hugepages" in key}
    resources = {"requests": requests, "limits": limits}
    return {"name": name, "image": "app", "resources": resources, **fields}


def pod(
    name: str,
    annotations: Strings | None = None,
    *,
    labels: Strings | None = None,
    requests: Strings | None = None,
    **spec: Any,
) -> Json:
    metadata = {"name": name, "annotations": dict(annotations or {}), "labels": dict(labels or {})}
    spec = {"containers": [container(requests=requests)], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
