"""Dynamic resource allocation, as far as the gate needs it: how many devices a pod will claim, and
which nodes have that many free. Berth evaluates no CEL, so it tells devices apart by driver alone.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from kube.gate import DEVICE_CLASS_PREFIX
from kube.objects import Json, dig
from scheduler.cache.constraints import ClaimSource

_DRIVER = re.compile(r"""device\.driver\s*==\s*["']([^"']+)["']""")


class DeviceClass(NamedTuple):
    driver: str | None
    is_whole_driver: bool
    """It selects every device of its driver."""
    extended_resource: str | None

    @classmethod
    def parse(cls, obj: Json) -> "DeviceClass":
        selectors = dig(obj, "spec", "selectors") or ()
        expressions = [(dig(each, "cel", "expression") or "").strip() for each in selectors]
        found = next(filter(None, map(_DRIVER.match, expressions)), None)
        is_sole_driver = found is not None and "||" not in found.string
        return cls(
            driver=found[1] if found and is_sole_driver else None,
            is_whole_driver=len(expressions) == 1 and bool(_DRIVER.fullmatch(expressions[0])),
            extended_resource=dig(obj, "spec", "extendedResourceName") or None,
        )


class Pool(NamedTuple):
    driver: str
    name: str


class Slice(NamedTuple):
    pool: Pool
    node: str | None
    """None for devices that several nodes can reach."""
    devices: int

    @classmethod
    def parse(cls, obj: Json) -> "Slice":
        spec = obj["spec"]
        pool = Pool(spec["driver"], spec["pool"]["name"])
        return cls(pool, node=spec.get("nodeName"), devices=len(spec.get("devices") or ()))


class Claim(NamedTuple):
    """Or a template for one."""

    counts: dict[str, int]
    """By DeviceClass."""
    is_plain: bool
    """Any devices of those classes will do."""
    allocated: tuple[Pool, ...]
    """One for each device."""

    @classmethod
    def parse(cls, obj: Json) -> "Claim":
        devices = dig(obj, "spec", "devices") or dig(obj, "spec", "spec", "devices") or {}
        counts = Counter[str]()
        is_plain = not devices.get("constraints")
        for request in devices.get("requests") or ():
            [wanted, *_] = request.get("firstAvailable") or [request.get("exactly") or {}]
            counts[wanted.get("deviceClassName", "")] += wanted.get("count") or 1
            is_counted = wanted.get("allocationMode", "ExactCount") == "ExactCount"
            is_plain &= "exactly" in request and is_counted and not wanted.get("selectors")
        results = dig(obj, "status", "allocation", "devices", "results") or ()
        allocated = tuple(Pool(each["driver"], each["pool"]) for each in results)
        return cls(dict(counts), is_plain=is_plain, allocated=allocated)


class Claimed(NamedTuple):
    """By all of one pod's claims."""

    requests: dict[str, int]
    """By the resource that each class is charged as."""
    is_sure: bool
    """Whether Berth can tell which nodes have such devices."""


@dataclass
class Devices:
    classes: dict[str, DeviceClass] = field(default_factory=dict)
    slices: dict[str, Slice] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    templates: dict[str, Claim] = field(default_factory=dict)

    def class_of(self, resource: str) -> DeviceClass | None:
        if resource.startswith(DEVICE_CLASS_PREFIX):
            return self.classes.get(resource.removeprefix(DEVICE_CLASS_PREFIX))
        if "/" not in resource:
            return None
        return next((it for it in self.classes.values() if it.extended_resource == resource), None)

    def claimed_by(self, sources: Iterable[ClaimSource]) -> Claimed | None:
        """None while a claim, a template or a class is missing."""
        requests = Counter[str]()
        is_sure = True
        for key, is_template in sources:
            claim = (self.templates if is_template else self.claims).get(key)
            if claim is None or not claim.counts.keys() <= self.classes.keys():
                return None
            if claim.allocated:  # It is shared, and ties the pod to wherever its devices are.
                is_sure = False
                continue
            for name, count in claim.counts.items():
                its_class = self.classes[name]
                requests[its_class.extended_resource or DEVICE_CLASS_PREFIX + name] += count
                is_sure &= claim.is_plain and its_class.is_whole_driver
                is_sure &= self.are_local(its_class.driver)
        return Claimed(dict(requests), is_sure)

    def are_local(self, driver: str | None) -> bool:
        """Whether each of a driver's devices belongs to one node."""
        own = (each for each in self.slices.values() if each.pool.driver == driver)
        return driver is not None and all(each.node for each in own)

    def by_node(self, driver: str) -> tuple[Counter[str], Counter[str]]:
        """A driver's devices, and those of them that are allocated."""
        offered = Counter[str]()
        node_of = {}
        for each in self.slices.values():
            if each.pool.driver == driver and each.node:
                offered[each.node] += each.devices
                node_of[each.pool] = each.node
        pools = (pool for claim in self.claims.values() for pool in claim.allocated)
        return offered, Counter(node_of[pool] for pool in pools if pool in node_of)
