"""Checks on a finished placement, written apart from Berth's scheduling rules."""

from collections import Counter, defaultdict
from typing import NamedTuple

from bench.peers.measuring import require
from bench.peers.workload import MAX_SKEW, ZONE, Workload
from kube.objects import Json, dig
from kube.quantity import nano_units
from kube.selectors import REQUIRED

# In a trace, a few pods may fit on no node.
_LEAST_SHARE_BOUND = 0.98


class _Placed(NamedTuple):
    pod: Json
    node: str


def check_placement(workload: Workload, node_of: dict[str, str]) -> None:
    is_enough = len(node_of) >= _LEAST_SHARE_BOUND * len(workload.pods)
    require(is_enough, f"only {len(node_of)} pods were bound")

    nodes = {node["metadata"]["name"]: node for node in workload.nodes}
    placed = [
        _Placed(pod=pod, node=node_of[pod["metadata"]["name"]])
        for pod in workload.pods
        if pod["metadata"]["name"] in node_of
    ]
    _check_models(placed, nodes)
    _check_room(placed, nodes)
    _check_spread(placed, nodes)


def _check_models(placed: list[_Placed], nodes: dict[str, Json]) -> None:
    for pod, node in placed:
        for term in (
            dig(pod, "spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or ()
        ):
            models = term["matchExpressions"][0]["values"]
            require(nodes[node]["metadata"]["labels"]["model"] in models, f"wrong GPU on {node}")


def _check_room(placed: list[_Placed], nodes: dict[str, Json]) -> None:
    used: Counter[tuple[str, str]] = Counter()
    for pod, node in placed:
        requests = pod["spec"]["containers"][0]["resources"]["requests"] | {"pods": 1}
        for resource, amount in requests.items():
            used[node, resource] += nano_units(amount)
    for (node, resource), amount in used.items():
        offered = nano_units(nodes[node]["status"]["allocatable"][resource])
        require(amount <= offered, f"{resource} is overcommitted on {node}")


def _check_spread(placed: list[_Placed], nodes: dict[str, Json]) -> None:
    zone_of = {name: node["metadata"]["labels"][ZONE] for name, node in nodes.items()}
    zones = set(zone_of.values())
    hosts_by_app = defaultdict(list)
    for pod, node in placed:
        if "topologySpreadConstraints" in pod["spec"]:
            hosts_by_app[pod["metadata"]["labels"]["app"]].append(node)
    for app, hosts in hosts_by_app.items():
        require(len(set(hosts)) == len(hosts), f"two pods of {app} share a node")
        by_zone = Counter(zone_of[host] for host in hosts)
        counts = [by_zone[zone] for zone in zones]
        require(max(counts) - min(counts) <= MAX_SKEW, f"{app} is skewed")
