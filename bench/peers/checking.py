"""Checks on a finished placement, written apart from Berth's scheduling rules."""

from collections import Counter, defaultdict

from bench.peers.measuring import require
from bench.peers.workload import ZONE, Workload
from kube.objects import dig
from kube.quantity import nano_units
from kube.selectors import REQUIRED


def check_placement(workload: Workload, node_of: dict[str, str]) -> None:
    nodes = {node["metadata"]["name"]: node for node in workload.nodes}
    zones = {node["metadata"]["labels"][ZONE] for node in workload.nodes}
    used: Counter[tuple[str, str]] = Counter()
    spread_apps = defaultdict(list)
    require(len(node_of) >= 0.98 * len(workload.pods), f"only {len(node_of)} pods were bound")
    for pod in workload.pods:
        if (node := node_of.get(pod["metadata"]["name"])) is None:
            continue
        spec = pod["spec"]
        for resource, amount in {
            **spec["containers"][0]["resources"]["requests"],
            "pods": 1,
        }.items():
            used[node, resource] += nano_units(amount)
        for term in dig(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or ():
            models = term["matchExpressions"][0]["values"]
            require(nodes[node]["metadata"]["labels"]["model"] in models, f"wrong GPU on {node}")
        if "topologySpreadConstraints" in spec:
            spread_apps[pod["metadata"]["labels"]["app"]].append(node)
    for (node, resource), amount in used.items():
        offered = nano_units(nodes[node]["status"]["allocatable"][resource])
        require(amount <= offered, f"{resource} is overcommitted on {node}")
    for app, hosts in spread_apps.items():
        by_zone = Counter(nodes[host]["metadata"]["labels"][ZONE] for host in hosts)
        require(len(set(hosts)) == len(hosts), f"two pods of {app} share a node")
        require(
            max(by_zone.values()) - min(by_zone[zone] for zone in zones) <= 1, f"{app} is skewed"
        )
