"""Storage objects, trimmed to what the volume rules read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kube.objects import Json, controller_of, dig, key_of
from kube.quantity import nano_units
from kube.selectors import NodeTerm, Requirement, Requirements, label_selector, node_terms
from scheduler.cache.pod_volumes import Attachable, attachable_of

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


class Traits(NamedTuple):
    """What a claim and its volume must have in common."""

    storage_class: str
    volume_mode: str
    attributes_class: str

    @classmethod
    def parse(cls, obj: Json) -> "Traits":
        spec = obj["spec"]
        annotations = obj["metadata"].get("annotations") or {}
        return cls(
            storage_class=annotations.get(_BETA_CLASS, spec.get("storageClassName") or ""),
            volume_mode=spec.get("volumeMode") or "Filesystem",
            attributes_class=spec.get("volumeAttributesClassName") or "",
        )


class Claim(NamedTuple):
    key: str
    uid: str
    version: str
    traits: Traits
    access_modes: frozenset[str]
    size: int
    selector: Requirements
    volume: str | None
    is_bound: bool
    is_lost: bool
    is_deleting: bool
    selected_node: str | None
    controller_uid: str | None

    @classmethod
    def parse(cls, claim: Json) -> "Claim":
        metadata = claim["metadata"]
        spec = claim["spec"]
        annotations = metadata.get("annotations") or {}
        return cls(
            key=key_of(claim),
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            traits=Traits.parse(claim),
            access_modes=frozenset(spec.get("accessModes") or ()),
            size=nano_units(dig(spec, "resources", "requests", "storage") or 0),
            selector=label_selector(spec.get("selector")) or (),
            volume=spec.get("volumeName") or None,
            is_bound=bool(spec.get("volumeName")) and _BIND_COMPLETED in annotations,
            is_lost=dig(claim, "status", "phase") == "Lost",
            is_deleting="deletionTimestamp" in metadata,
            selected_node=annotations.get(SELECTED_NODE),
            controller_uid=dig(controller_of(claim), "uid"),
        )


class Volume(NamedTuple):
    name: str
    version: str
    labels: Mapping[str, str]
    traits: Traits
    access_modes: frozenset[str]
    size: int
    node_terms: tuple[NodeTerm, ...] | None
    claimed_by: tuple[str, str] | None
    """A claim's key, and its UID or nothing."""
    is_available: bool
    is_deleting: bool
    attachable: Attachable | None
    is_local: bool

    @classmethod
    def parse(cls, volume: Json) -> "Volume":
        metadata = volume["metadata"]
        spec = volume["spec"]
        claimed_by = None
        ref = spec.get("claimRef")
        if ref is not None:
            claimed_by = (f"{ref.get('namespace')}/{ref.get('name')}", ref.get("uid", ""))
        return cls(
            name=metadata["name"],
            version=metadata["resourceVersion"],
            labels=metadata.get("labels") or {},
            traits=Traits.parse(volume),
            access_modes=frozenset(spec.get("accessModes") or ()),
            size=nano_units(dig(spec, "capacity", "storage") or 0),
            node_terms=node_terms(dig(spec, "nodeAffinity", "required")),
            claimed_by=claimed_by,
            is_available=dig(volume, "status", "phase") == "Available",
            is_deleting="deletionTimestamp" in metadata,
            attachable=attachable_of(spec),
            is_local="local" in spec or "hostPath" in spec,
        )

    def is_claimed_by(self, claim: Claim) -> bool:
        return self.claimed_by in ((claim.key, ""), (claim.key, claim.uid))


class StorageClass(NamedTuple):
    provisioner: str
    waits_for_consumer: bool
    allowed_topologies: tuple[NodeTerm, ...] | None

    @classmethod
    def parse(cls, obj: Json) -> "StorageClass":
        terms = (
            each.get("matchLabelExpressions") or () for each in obj.get("allowedTopologies") or ()
        )
        topologies = tuple(
            NodeTerm(tuple(Requirement.parse({**each, "operator": "In"}) for each in term), ())
            for term in terms
        )
        waits = obj.get("volumeBindingMode") == "WaitForFirstConsumer"
        return cls(
            provisioner=obj["provisioner"],
            waits_for_consumer=waits,
            allowed_topologies=topologies or None,
        )


class Capacity(NamedTuple):
    storage_class: str
    topology: Requirements
    largest_volume: int

    @classmethod
    def parse(cls, obj: Json) -> "Capacity | None":
        topology = label_selector(obj.get("nodeTopology"))
        largest = obj.get("maximumVolumeSize", obj.get("capacity"))
        if topology is None or largest is None:
            return None
        return cls(
            storage_class=obj["storageClassName"],
            topology=topology,
            largest_volume=nano_units(largest),
        )


class Attachment(NamedTuple):
    node: str
    volume: str

    @classmethod
    def parse(cls, obj: Json) -> "Attachment | None":
        volume = dig(obj, "spec", "source", "persistentVolumeName")
        return cls(obj["spec"]["nodeName"], volume) if volume else None


def parse_attach_limits(csi_node: Json) -> dict[str, float] | None:
    drivers = dig(csi_node, "spec", "drivers") or ()
    limits = {driver["name"]: dig(driver, "allocatable", "count") for driver in drivers}
    return {name: math.inf if count is None else count for name, count in limits.items()} or None


class Driver(NamedTuple):
    tracks_capacity: bool
    must_be_installed: bool

    @classmethod
    def parse(cls, obj: Json) -> "Driver":
        return cls(
            tracks_capacity=bool(dig(obj, "spec", "storageCapacity")),
            must_be_installed=bool(dig(obj, "spec", "preventPodSchedulingIfMissing")),
        )


class LateBinding(NamedTuple):
    """The plan for one unbound claim: a static volume, or else provisioning on the node."""

    claim: Claim
    node: str
    volume: Volume | None


@dataclass
class Storage:
    claims: dict[str, Claim] = field(default_factory=dict)
    volumes: dict[str, Volume] = field(default_factory=dict)
    classes: dict[str, StorageClass] = field(default_factory=dict)
    capacities: dict[str, Capacity] = field(default_factory=dict)
    attachments: dict[str, Attachment] = field(default_factory=dict)
    attach_limits: dict[str, dict[str, float]] = field(default_factory=dict)
    """By node, then by installed driver."""
    drivers: dict[str, Driver] = field(default_factory=dict)
    plans: dict[str, Sequence[LateBinding]] = field(default_factory=dict)
    """By pod: what this scheduler has chosen, which the watches may not show yet."""
