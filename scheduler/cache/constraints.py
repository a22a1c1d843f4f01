"""The parts of a pod's spec that constrain its node, as hashable values."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kube.gate import BUDGET_GATE, beyond_the_scheduler, gates_of
from kube.objects import Json, dig
from kube.resources import is_sidecar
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


class ClaimSource(NamedTuple):
    key: str
    is_template: bool


class Needs(NamedTuple):
    """What a pod asks of its node, and that means nothing to other pods."""

    node_selector: Requirements
    node_terms: tuple[NodeTerm, ...] | None
    preferred_nodes: tuple[tuple[NodeTerm, int], ...]
    tolerations: tuple[Toleration, ...]
    spread: tuple[Spread, ...]
    features: frozenset[str]
    is_gated: bool
    """By any gate but Berth's."""
    goes_by_gate: bool
    """Berth only admits it, and its own scheduler binds it."""
    may_preempt: bool
    unsupported: tuple[str, ...]
    claims: tuple[ClaimSource, ...]


def host_ports_of(spec: Json) -> Iterator[HostPort]:
    sidecars = filter(is_sidecar, spec.get("initContainers") or ())
    for container in (*spec["containers"], *sidecars):
        for port in container.get("ports") or ():
            if port.get("hostPort", 0) > 0:
                yield HostPort(
                    protocol=port.get("protocol") or "TCP",
                    port=port["hostPort"],
                    address=port.get("hostIP") or ANY_ADDRESS,
                )


def required_terms_of(rules: Json | None, namespace: str) -> tuple[PodTerm, ...]:
    """`rules` are a pod's podAffinity, or its podAntiAffinity."""
    if not rules:
        return ()
    return tuple(_pod_term(term, namespace) for term in rules.get(REQUIRED) or ())


def preferred_terms_of(affinity: Json, namespace: str) -> Iterator[tuple[PodTerm, int]]:
    """Each with its weight, which is negated for anti-affinity."""
    for field, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
        for entry in dig(affinity, field, PREFERRED) or ():
            yield _pod_term(entry["podAffinityTerm"], namespace), sign * entry["weight"]


def needs_of(pod: Json, *, goes_by_gate: bool) -> Needs:
    spec = pod["spec"]
    labels = pod["metadata"].get("labels") or {}
    tolerations = tolerations_of(spec)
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
        is_gated=any(name != BUDGET_GATE for name in gates_of(spec)),
        goes_by_gate=goes_by_gate,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        unsupported=tuple(beyond_the_scheduler(spec)),
        claims=tuple(_claim_source(each, pod) for each in spec.get("resourceClaims") or ()),
    )


def _claim_source(claim: Json, pod: Json) -> ClaimSource:
    template = claim.get("resourceClaimTemplateName")
    name = template or claim.get("resourceClaimName")
    return ClaimSource(f"{pod['metadata']['namespace']}/{name}", is_template=bool(template))


def _pod_term(term: Json, own_namespace: str) -> PodTerm:
    # The API server has already merged matchLabelKeys into the selector.
    namespace_selector = label_selector(term.get("namespaceSelector"))
    default = [own_namespace] if namespace_selector is None else []
    return PodTerm(
        selector=label_selector(term.get("labelSelector")),
        namespaces=frozenset(term.get("namespaces") or default),
        namespace_selector=namespace_selector,
        topology_key=term["topologyKey"],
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
