"""Pods, trimmed to what scheduling reads."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kube.annotations import weights_of
from kube.objects import Json, condition, dig, has_ended
from kube.resources import Resources, is_sidecar, pod_requests
from kube.selectors import (
    PREFERRED,
    REQUIRED,
    NodeTerm,
    Requirements,
    equalities,
    label_selector,
    required_node_terms,
)
from kube.taints import Toleration, tolerations_of
from scheduler.cache.pod_volumes import PodVolume, volumes_of

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


class PodTerm(NamedTuple):
    selector: Requirements | None
    namespaces: frozenset[str]
    namespace_selector: Requirements | None
    topology_key: str


class Spread(NamedTuple):
    is_hard: bool
    topology_key: str
    max_skew: int
    min_domains: int
    selector: Requirements | None
    honours_affinity: bool
    honours_taints: bool


class Condition(NamedTuple):
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Footprint:
    """What a pod on a node means for other pods."""

    namespace: str
    labels: Mapping[str, str]
    is_terminating: bool
    priority: int
    requests: Resources
    ports: tuple[HostPort, ...]
    volumes: tuple[PodVolume, ...]
    affinity: tuple[PodTerm, ...]
    anti_affinity: tuple[PodTerm, ...]
    preferences: tuple[tuple[PodTerm, int], ...]
    """Preferred pod affinity with its weight, and anti-affinity with the weight negated."""


@dataclass(frozen=True, slots=True)
class Needs:
    """What a pod asks of its node, beyond its footprint."""

    node_selector: Requirements
    node_terms: tuple[NodeTerm, ...] | None
    preferred_nodes: tuple[tuple[NodeTerm, int], ...]
    tolerations: tuple[Toleration, ...]
    spread: tuple[Spread, ...]
    weights: Mapping[str, float]
    is_gated: bool
    may_preempt: bool
    unsupported: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    footprint: Footprint
    node: str | None
    nominated_node: str | None


@dataclass(frozen=True, slots=True)
class PendingPod(Pod):
    """An unbound pod that names this scheduler."""

    name: str
    version: str
    created: str
    needs: Needs
    condition: Condition | None
    """Its PodScheduled condition, if that is False."""

    @property
    def key(self) -> str:
        return f"{self.footprint.namespace}/{self.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.footprint.namespace}/pods/{self.name}"


def parse_pod(pod: Json, scheduler_name: str) -> Pod | None:
    """None for a pod that neither holds room nor waits for this scheduler."""
    metadata, spec = pod["metadata"], pod["spec"]
    node, nominated = spec.get("nodeName"), dig(pod, "status", "nominatedNodeName")
    if has_ended(pod) or (not node and "deletionTimestamp" in metadata):
        return None
    if node:
        return Pod(metadata["uid"], _footprint(pod), sys.intern(node), None)
    if spec.get("schedulerName") == scheduler_name:
        return parse_pending(pod)
    return Pod(metadata["uid"], _footprint(pod), None, nominated) if nominated else None


def parse_pending(pod: Json) -> PendingPod:
    metadata = pod["metadata"]
    scheduled = condition(pod, "PodScheduled") or {}
    reported = Condition(scheduled.get("reason", ""), scheduled.get("message", ""))
    return PendingPod(
        uid=metadata["uid"],
        footprint=_footprint(pod),
        node=None,
        nominated_node=None,
        name=metadata["name"],
        version=metadata.get("resourceVersion", ""),
        created=metadata.get("creationTimestamp", ""),
        needs=_needs(pod),
        condition=reported if scheduled.get("status") == "False" else None,
    )


def _footprint(pod: Json) -> Footprint:
    metadata, spec = pod["metadata"], pod["spec"]
    namespace = sys.intern(metadata["namespace"])
    affinity = spec.get("affinity") or {}
    near, away = affinity.get("podAffinity") or {}, affinity.get("podAntiAffinity") or {}
    return Footprint(
        namespace=namespace,
        labels={key: sys.intern(text) for key, text in (metadata.get("labels") or {}).items()},
        is_terminating="deletionTimestamp" in metadata,
        priority=spec.get("priority") or 0,
        requests=pod_requests(pod),
        ports=tuple(_host_ports(spec)),
        volumes=volumes_of(pod),
        affinity=tuple(_pod_term(term, namespace) for term in near.get(REQUIRED) or ()),
        anti_affinity=tuple(_pod_term(term, namespace) for term in away.get(REQUIRED) or ()),
        preferences=tuple(
            (_pod_term(entry["podAffinityTerm"], namespace), sign * entry["weight"])
            for rules, sign in ((near, 1), (away, -1))
            for entry in rules.get(PREFERRED) or ()
        ),
    )


def _host_ports(spec: Json) -> Iterator[HostPort]:
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())
    for container in (*spec["containers"], *sidecars):
        for port in container.get("ports") or ():
            if port.get("hostPort", 0) > 0:
                protocol, address = port.get("protocol") or "TCP", port.get("hostIP") or ANY_ADDRESS
                yield HostPort(protocol, port["hostPort"], address)


def _pod_term(term: Json, own_namespace: str) -> PodTerm:
    # The API server has already merged matchLabelKeys into the selector.
    namespace_selector = label_selector(term.get("namespaceSelector"))
    default = [own_namespace] if namespace_selector is None else []
    return PodTerm(
        label_selector(term.get("labelSelector")),
        frozenset(term.get("namespaces") or default),
        namespace_selector,
        term["topologyKey"],
    )


def _needs(pod: Json) -> Needs:
    spec, labels = pod["spec"], pod["metadata"].get("labels") or {}
    tolerations = tolerations_of(spec)
    unsupported = [f"spec.{name}" for name in ("resourceClaims", "workloadRef") if spec.get(name)]
    if any(each.operator not in ("Equal", "Exists") for each in tolerations):
        unsupported.append("tolerations that compare numbers")
    return Needs(
        node_selector=equalities(spec.get("nodeSelector")),
        node_terms=required_node_terms(spec),
        preferred_nodes=tuple(
            (NodeTerm.parse(entry.get("preference")), entry["weight"])
            for entry in dig(spec, "affinity", "nodeAffinity", PREFERRED) or ()
        ),
        tolerations=tolerations,
        spread=tuple(_spread(each, labels) for each in spec.get("topologySpreadConstraints") or ()),
        weights=weights_of(pod["metadata"].get("annotations")),
        is_gated=bool(spec.get("schedulingGates")),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        unsupported=tuple(unsupported),
    )


def _spread(constraint: Json, labels: Mapping[str, str]) -> Spread:
    selector = label_selector(constraint.get("labelSelector"))
    if selector is not None:
        keys = constraint.get("matchLabelKeys") or ()
        selector += equalities({key: labels[key] for key in keys if key in labels})
    return Spread(
        is_hard=constraint["whenUnsatisfiable"] == "DoNotSchedule",
        topology_key=constraint["topologyKey"],
        max_skew=constraint["maxSkew"],
        min_domains=constraint.get("minDomains") or 1,
        selector=selector,
        honours_affinity=constraint.get("nodeAffinityPolicy") != "Ignore",
        honours_taints=constraint.get("nodeTaintsPolicy") == "Honor",
    )
