"""Pods as the scheduler keeps them: one record, pending or bound, whoever schedules it."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kube.annotations import weights_of
from kube.gangs import Gang, gang_of
from kube.gate import BUDGET_GATE, Released, gates_of, released_of
from kube.objects import Json, condition, controller_of, dig, has_ended, key_of, parse_time
from kube.resources import Resources
from scheduler.cache.constraints import (
    HostPort,
    Needs,
    PodTerm,
    Spread,
    host_ports_of,
    needs_of,
    preferred_terms_of,
    required_terms_of,
)
from scheduler.cache.evictability import Evictability, evictability_of, kind_of
from scheduler.cache.pod_volumes import PodVolume, volumes_of
from scheduler.cache.throttleability import Throttleability, throttleability_of
from scoring.model.pod_info import PodInfo, binding_fields_of, fields_of

PREEMPTED = "PreemptionByScheduler"


class Condition(NamedTuple):
    reason: str
    message: str


class Owner(NamedTuple):
    kind: str
    name: str
    uid: str


class AtTheGate(NamedTuple):
    """What a release must build on, as the pod has it."""

    node_affinity: Json
    requests: Resources
    """Without what its claims are charged as."""


class Footprint(NamedTuple):
    """All that a pod on a node means for other pods."""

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


class Pod(PodInfo, frozen=True, kw_only=True, gc=False):
    """What accounts read of a pod, and all that Kubernetes' rules and shedding do."""

    namespace: str
    version: str
    owner: Owner | None
    is_own: bool
    """Whether it names this scheduler."""
    at_the_gate: AtTheGate | None
    released: Released | None
    """While Berth's gate holds it; and from then on, unless Berth's scheduler binds it."""
    gang: Gang | None

    ports: tuple[HostPort, ...]
    volumes: tuple[PodVolume, ...]
    affinity: tuple[PodTerm, ...]
    anti_affinity: tuple[PodTerm, ...]
    preferences: tuple[tuple[PodTerm, int], ...]
    """Preferred pod affinity with its weight, and anti-affinity with the weight negated."""
    needs: Needs
    weights: Mapping[str, float]
    evictability: Evictability
    throttleability: Throttleability | None

    condition: Condition | None
    """Its PodScheduled condition, if that is False."""
    nominated_node: str | None
    started: float | None
    is_ready: bool
    is_preempted: bool
    """Terminating, as some scheduler's victim."""

    @property
    def is_admitted_here(self) -> bool:
        """Whether Berth lets it in, or has, by its scheduler or by its gate."""
        return self.is_own or self.needs.goes_by_gate

    @property
    def is_ours_to_place(self) -> bool:
        return self.is_admitted_here and self.node is None

    @property
    def claimed(self) -> Resources:
        """What a gated pod's claims add to its requests."""
        own = self.at_the_gate.requests if self.at_the_gate else self.requests
        added = {name: count - own.get(name, 0) for name, count in self.requests.items()}
        return {name: count for name, count in added.items() if count}

    @property
    def path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"

    @property
    def controller(self) -> str:
        """What it has in common with a pod that replaces it."""
        return self.owner.uid if self.owner else self.key

    @property
    def is_a_jobs(self) -> bool:
        return self.owner is not None and self.owner.kind == "Job"

    @property
    def footprint(self) -> Footprint:
        return Footprint(
            namespace=self.namespace,
            labels=self.labels,
            is_terminating=self.is_terminating,
            priority=self.priority,
            requests=self.requests,
            ports=self.ports,
            volumes=self.volumes,
            affinity=self.affinity,
            anti_affinity=self.anti_affinity,
            preferences=self.preferences,
        )

    def selected_keys(self) -> set[str]:
        """The labels by which this pod's hard rules tell pods apart."""
        spread = self.needs.spread if self.is_ours_to_place else ()
        terms: Sequence[PodTerm | Spread] = (*self.affinity, *self.anti_affinity, *spread)
        return {requirement.key for term in terms for requirement in term.selector or ()}


class Rejection(NamedTuple):
    """A pod that its kubelet has failed, as opposed to one whose containers did."""

    controller: str
    node: str


def parse_with_rejections(pod: Json, scheduler_name: str) -> Pod | Rejection | None:
    node = pod["spec"].get("nodeName")
    is_kubelets_doing = dig(pod, "status", "reason") not in (None, "", "DeadlineExceeded")
    if has_ended(pod) and node and is_kubelets_doing:
        return Rejection(controller=dig(controller_of(pod), "uid") or key_of(pod), node=node)
    return parse_pod(pod, scheduler_name)


def parse_pod(pod: Json, scheduler_name: str) -> Pod | None:
    """None for a pod that holds no room, does not wait for Berth, and is in no gang."""
    is_own = pod["spec"].get("schedulerName") == scheduler_name
    if has_ended(pod):
        return None
    if pod["spec"].get("nodeName"):
        throttleability = throttleability_of(pod, scheduler_name)
        return _parse(pod, is_own=is_own, is_bound=True, throttleability=throttleability)
    if "deletionTimestamp" in pod["metadata"]:
        return None
    goes_by_gate = BUDGET_GATE in gates_of(pod["spec"]) or released_of(pod)
    if is_own or goes_by_gate or dig(pod, "status", "nominatedNodeName") or gang_of(pod):
        return _parse(pod, is_own=is_own, is_bound=False)
    return None


def parse_pending(pod: Json) -> Pod:
    """As if it waited for this scheduler, whatever it names and wherever it is."""
    return _parse(pod, is_own=released_of(pod) is None, is_bound=False)


def _parse(
    pod: Json, *, is_own: bool, is_bound: bool, throttleability: Throttleability | None = None
) -> Pod:
    metadata = pod["metadata"]
    status = pod.get("status") or {}
    namespace = sys.intern(metadata["namespace"])
    affinity = pod["spec"].get("affinity") or {}
    started = status.get("startTime")
    fields = fields_of(pod)
    at_the_gate = None
    if BUDGET_GATE in gates_of(pod["spec"]):
        at_the_gate = AtTheGate(affinity.get("nodeAffinity") or {}, fields["requests"])
    released = None if is_own else released_of(pod)
    return Pod(
        **fields,
        **(binding_fields_of(pod) if is_bound else {}),
        namespace=namespace,
        version=metadata.get("resourceVersion", ""),
        owner=_owner(pod),
        is_own=is_own,
        at_the_gate=at_the_gate,
        released=released,
        gang=gang_of(pod),
        ports=tuple(host_ports_of(pod["spec"])),
        volumes=volumes_of(pod),
        affinity=required_terms_of(affinity.get("podAffinity"), namespace),
        anti_affinity=required_terms_of(affinity.get("podAntiAffinity"), namespace),
        preferences=tuple(preferred_terms_of(affinity, namespace)),
        needs=_shared(needs_of(pod, goes_by_gate=bool(at_the_gate or released))),
        weights=weights_of(metadata.get("annotations")),
        evictability=evictability_of(pod),
        throttleability=throttleability,
        condition=_unscheduled_condition(pod),
        nominated_node=None if is_bound else status.get("nominatedNodeName") or None,
        started=parse_time(started) if started else None,
        is_ready=dig(condition(pod, "Ready"), "status") == "True",
        is_preempted=is_bound and _is_preempted(pod),
    )


@functools.lru_cache(maxsize=1024)
def _shared(needs: Needs) -> Needs:
    """One copy for all the pods that are alike."""
    return needs


def _owner(pod: Json) -> Owner | None:
    controller = controller_of(pod)
    if controller is None:
        return None
    return Owner._make(
        map(sys.intern, (kind_of(controller), controller["name"], controller["uid"]))
    )


def _unscheduled_condition(pod: Json) -> Condition | None:
    scheduled = condition(pod, "PodScheduled")
    if not scheduled or scheduled.get("status") != "False":
        return None
    return Condition(reason=scheduled.get("reason", ""), message=scheduled.get("message", ""))


def _is_preempted(pod: Json) -> bool:
    if "deletionTimestamp" not in pod["metadata"]:
        return False
    mark = condition(pod, "DisruptionTarget") or {}
    return bool(mark.get("status") == "True" and mark.get("reason") == PREEMPTED)
