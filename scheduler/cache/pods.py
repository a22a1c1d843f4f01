"""Pods, trimmed to what scheduling reads."""

import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kube.annotations import weights_of
from kube.objects import (
    Json,
    condition,
    controller_of,
    dig,
    has_ended,
    key_of,
    parse_time,
    workload_of,
)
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
from scheduler.cache.evictability import Evictability, evictability_of
from scheduler.cache.pod_volumes import PodVolume, volumes_of
from scoring.model.pod_info import PodInfo, parse_pod_info

ANY_ADDRESS = "0.0.0.0"
_UNSUPPORTED = ("resourceClaims", "workloadRef", "schedulingGroup")
PREEMPTED = "PreemptionByScheduler"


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


class Footprint(NamedTuple):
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


class Needs(NamedTuple):
    """What a pod asks of its node, beyond its footprint."""

    node_selector: Requirements
    node_terms: tuple[NodeTerm, ...] | None
    preferred_nodes: tuple[tuple[NodeTerm, int], ...]
    tolerations: tuple[Toleration, ...]
    spread: tuple[Spread, ...]
    features: frozenset[str]
    is_gated: bool
    may_preempt: bool
    unsupported: tuple[str, ...]


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str
    workload: str


class Tenancy(NamedTuple):
    evictability: Evictability
    needs: Needs
    """What its replacement will ask for."""


@functools.lru_cache(maxsize=1024)
def _shared(tenancy: Tenancy) -> Tenancy:
    """One copy for all the pods that are alike."""
    return tenancy


@dataclass(frozen=True, slots=True)
class Pod:
    key: str
    """`namespace/name`."""
    uid: str
    owner: Owner | None
    started: float | None
    footprint: Footprint
    resident: PodInfo | None
    """None until it is bound."""
    nominated_node: str | None
    is_preempted: bool = field(default=False, kw_only=True)
    """Terminating, as some scheduler's victim."""
    is_ready: bool = field(default=False, kw_only=True)
    tenancy: Tenancy | None = field(default=None, kw_only=True)
    """For a bound pod of this scheduler's."""

    @property
    def node(self) -> str | None:
        return self.resident and self.resident.node

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.footprint.namespace}/pods/{self.name}"

    @property
    def controller(self) -> str:
        """What it has in common with a pod that replaces it."""
        return self.owner.uid if self.owner else self.key

    @property
    def workload(self) -> str:
        return self.owner.workload if self.owner else ""

    def selected_keys(self) -> set[str]:
        """The labels by which this pod's hard rules tell pods apart."""
        spread = self.needs.spread if isinstance(self, PendingPod) else ()
        terms: Sequence[PodTerm | Spread] = (
            *self.footprint.affinity,
            *self.footprint.anti_affinity,
            *spread,
        )
        return {requirement.key for term in terms for requirement in term.selector or ()}


@dataclass(frozen=True, slots=True)
class PendingPod(Pod):
    """An unbound pod that names this scheduler."""

    version: str
    created: float
    needs: Needs
    weights: Mapping[str, float]
    condition: Condition | None
    """Its PodScheduled condition, if that is False."""


class Rejection(NamedTuple):
    """A pod that its kubelet has failed, as opposed to one whose containers did."""

    controller: str
    node: str


def parse_with_rejections(pod: Json, scheduler_name: str) -> Pod | Rejection | None:
    node, reason = pod["spec"].get("nodeName"), dig(pod, "status", "reason")
    if has_ended(pod) and node and reason not in (None, "", "DeadlineExceeded"):
        return Rejection(dig(controller_of(pod), "uid") or key_of(pod), node)
    return parse_pod(pod, scheduler_name)


def parse_pod(pod: Json, scheduler_name: str) -> Pod | None:
    """None for a pod that neither holds room nor waits for this scheduler."""
    spec, nominated = pod["spec"], dig(pod, "status", "nominatedNodeName")
    if resident := parse_pod_info(pod):
        mark = (resident.is_terminating and condition(pod, "DisruptionTarget")) or {}
        is_preempted = (mark.get("status"), mark.get("reason")) == ("True", PREEMPTED)
        is_own = resident.scheduler == scheduler_name
        return Pod(
            *_identity(pod),
            _footprint(pod, resident.requests),
            resident,
            None,
            is_preempted=is_preempted,
            is_ready=dig(condition(pod, "Ready"), "status") == "True",
            tenancy=_shared(Tenancy(evictability_of(pod), _needs(pod))) if is_own else None,
        )
    if has_ended(pod) or "deletionTimestamp" in pod["metadata"]:
        return None
    if spec.get("schedulerName") == scheduler_name:
        return parse_pending(pod)
    return (
        Pod(*_identity(pod), _footprint(pod, pod_requests(pod)), None, nominated)
        if nominated
        else None
    )


def parse_pending(pod: Json) -> PendingPod:
    metadata = pod["metadata"]
    scheduled = condition(pod, "PodScheduled") or {}
    reported = Condition(scheduled.get("reason", ""), scheduled.get("message", ""))
    created = metadata.get("creationTimestamp")
    return PendingPod(
        *_identity(pod),
        footprint=_footprint(pod, pod_requests(pod)),
        resident=None,
        nominated_node=dig(pod, "status", "nominatedNodeName") or None,
        version=metadata.get("resourceVersion", ""),
        created=parse_time(created) if created else 0.0,
        needs=_needs(pod),
        weights=weights_of(metadata.get("annotations")),
        condition=reported if scheduled.get("status") == "False" else None,
    )


def _identity(pod: Json) -> tuple[str, str, Owner | None, float | None]:
    started, owner = dig(pod, "status", "startTime"), None
    if controller := controller_of(pod):
        kind, name, uid = (sys.intern(controller[key]) for key in ("kind", "name", "uid"))
        owner = Owner(kind, name, uid, workload_of(pod))
    return key_of(pod), pod["metadata"]["uid"], owner, parse_time(started) if started else None


def _footprint(pod: Json, requests: Resources) -> Footprint:
    metadata, spec = pod["metadata"], pod["spec"]
    namespace = sys.intern(metadata["namespace"])
    affinity = spec.get("affinity") or {}
    near, away = affinity.get("podAffinity") or {}, affinity.get("podAntiAffinity") or {}
    return Footprint(
        namespace=namespace,
        labels={key: sys.intern(text) for key, text in (metadata.get("labels") or {}).items()},
        is_terminating="deletionTimestamp" in metadata,
        priority=spec.get("priority") or 0,
        requests=requests,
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
    unsupported = [f"spec.{name}" for name in _UNSUPPORTED if spec.get(name)]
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
        features=frozenset(_features(spec)),
        is_gated=bool(spec.get("schedulingGates")),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        unsupported=tuple(unsupported),
    )


def _features(spec: Json) -> Iterator[str]:
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        yield "UserNamespacesHostNetworkSupport"
    for container in (*spec["containers"], *(spec.get("initContainers") or ())):
        rules = container.get("restartPolicyRules") or ()
        if any(rule.get("action") == "RestartAllContainers" for rule in rules):
            yield "RestartAllContainersOnContainerExits"
        if any(mount.get("bindMountOptions") for mount in container.get("volumeMounts") or ()):
            yield "VolumeBindMountOptions"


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
