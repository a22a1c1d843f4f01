"""A claim that waits for its first consumer needs a static volume or a provisioner on the node."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kube.selectors import selects
from scheduler.cache.cluster import Change, Cluster
from scheduler.cache.pods import Pod
from scheduler.cache.storage import Claim, LateBinding, Volume
from scheduler.placement.rules.bound_volumes import reach
from scheduler.placement.rules.claims import claims_of
from scheduler.placement.rules.interface import Reads, Refusals, Rule
from scoring.model.arrays import Ints, Mask

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_NONE = -1


class _Options(NamedTuple):
    claim: Claim
    volumes: list[Volume]
    choice: Ints
    """For each slot, the index of the static volume that the claim would take there."""
    is_pinned_elsewhere: Mask


def refusals(pod: Pod, cluster: Cluster) -> Refusals:
    for claim, _, choice, is_pinned_elsewhere in _options(pod, cluster):
        to_provision = choice == _NONE
        can_provision = _can_provision(claim, cluster)
        reason = "node(s) didn't find available persistent volumes to bind"
        yield reason, is_pinned_elsewhere | (to_provision & ~can_provision)
        no_room = to_provision & can_provision & ~_has_capacity(claim, cluster)
        yield "node(s) did not have enough free storage", no_room


def plan(pod: Pod, cluster: Cluster, node: str) -> Iterator[LateBinding]:
    for claim, volumes, choice, _ in _options(pod, cluster):
        index = choice[cluster.nodes.slots[node]]
        # As the API server has it: another pod's promise of the same volume may never be written.
        stored = None if index == _NONE else cluster.storage.volumes[volumes[index].name]
        yield LateBinding(claim, node, stored)


def _options(pod: Pod, cluster: Cluster) -> Iterator[_Options]:
    unbound = [claim for claim in claims_of(pod, cluster) if not claim.is_bound]
    if not unbound:
        return
    table = cluster.nodes
    planned = [binding for bindings in cluster.storage.plans.values() for binding in bindings]
    pins = {each.claim.key: each.node for each in planned if each.volume is None}
    promised = {each.volume.name: (each.claim.key, "") for each in planned if each.volume}
    volumes = [
        each._replace(claimed_by=promised[each.name]) if each.name in promised else each
        for each in cluster.storage.volumes.values()
    ]
    volumes.sort(key=lambda volume: (volume.size, volume.name))
    earlier: list[Ints] = []
    # Small claims choose first, so that they leave the large volumes to the large claims.
    for claim in sorted(unbound, key=lambda claim: claim.size):
        choice = np.full(table.size, _NONE)
        pin = pins.get(claim.key, claim.selected_node)
        if pin is not None:
            yield _Options(claim, volumes, choice, ~table.mask_of([table.slot_of(pin)]))
            continue
        for index in _suitable(claim, volumes):
            is_free = choice == _NONE
            for other in earlier:
                is_free &= other != index
            choice[is_free & reach(volumes[index], table)] = index
        earlier.append(choice)
        yield _Options(claim, volumes, choice, table.mask_of(()))


def _suitable(claim: Claim, volumes: list[Volume]) -> list[int]:
    """Indexes into `volumes`, in their order. A volume set aside for the claim is the only one."""
    suitable = []
    for index, volume in enumerate(volumes):
        if volume.traits != claim.traits or volume.size < claim.size or volume.is_deleting:
            continue
        if volume.is_claimed_by(claim):
            return [index]
        is_unclaimed = volume.claimed_by is None and volume.is_available
        has_modes = claim.access_modes <= volume.access_modes
        if is_unclaimed and has_modes and selects(claim.selector, volume.labels):
            suitable.append(index)
    return suitable


def _can_provision(claim: Claim, cluster: Cluster) -> Mask:
    storage_class = cluster.storage.classes[claim.traits.storage_class]
    if storage_class.provisioner == _NO_PROVISIONER:
        return cluster.nodes.mask_of(())
    return cluster.nodes.matching_any(storage_class.allowed_topologies)


def _has_capacity(claim: Claim, cluster: Cluster) -> Mask:
    storage = cluster.storage
    class_name = claim.traits.storage_class
    driver = storage.drivers.get(storage.classes[class_name].provisioner)
    if not (driver and driver.tracks_capacity):
        return cluster.nodes.present
    has_capacity = cluster.nodes.mask_of(())
    for capacity in storage.capacities.values():
        if capacity.storage_class == class_name and capacity.largest_volume >= claim.size:
            has_capacity |= cluster.nodes.meeting(capacity.topology)
    return has_capacity


RULE = Rule("VolumeBinding", refusals, wakes_on=[Change.STORAGE], reads=Reads.VOLUMES)
