"""The scorer's state without a server, on a clock that the test controls."""

import json

from berth.sandbox import objects
from scoring.config.loading import parse_config
from scoring.metrics.results import Result
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger
from scoring.model.pod_info import PodInfo
from scoring.model.prices import PodCost
from scoring.model.series import Series
from scoring.model.snapshot import Snapshot
from scoring.ranking.report import rank_report
from scoring.server.state import State

URL = "http://127.0.0.1:1"


def happyedge(args, plugins):
    profile = {"plugins": plugins, "pluginConfig": [{"name": "HappyEdge", "args": args}]}
    return {"kind": "KubeSchedulerConfiguration", "profiles": [profile]}


def enabling(*points):
    return {point: {"enabled": [{"name": "HappyEdge"}]} for point in points}


def config_of(plugins=None, **args):
    args = {"prometheusURL": URL, **args}
    return parse_config(json.dumps(args if plugins is None else happyedge(args, plugins)), "c")


class Scorer(State):
    def __init__(self, config):
        super().__init__(config, Ledger("berth"))
        self.set_pod = self.ledger.set


def state_of(config, nodes, **values):
    """`nodes` are names or Node objects. Each query maps to values by node, or to one value."""
    state = Scorer(config)
    for node in nodes:
        parsed = Node.parse(objects.node(node) if isinstance(node, str) else node)
        state.set_node(parsed.name, parsed)
    state.set_results(config, {query: result_of(value) for query, value in values.items()})
    return state


def result_of(value):
    if isinstance(value, dict):
        value = [Series({"node": node}, each) for node, each in value.items()]
    elif isinstance(value, int | float):
        value = [Series({}, value)]
    return value if isinstance(value, Result) else Result(value, 0.0, None)


def pod_info(
    uid="", node=None, requests=None, scheduler="", bound_at=0.0, running_since=None, **more
):
    return PodInfo(
        key=uid,
        uid=uid,
        node=node,
        requests=requests or {},
        scheduler=scheduler,
        bound_at=bound_at,
        running_since=running_since,
        **more,
    )


def demand(snapshot, requests, workload=""):
    return snapshot.demand_of(pod_info(requests=requests, workload=workload))


def snapshot_of(state, now=0.0):
    return Snapshot(state.publication(now), state.ledger, now)


def report_of(state, now=0.0, requests=None, **weights):
    snapshot = snapshot_of(state, now)
    cost = PodCost(None if requests is None else demand(snapshot, requests))
    return rank_report(snapshot, cost, weights, None)


def scores_of(state, now=0.0, **weights):
    return {node["name"]: node["score"] for node in report_of(state, now, **weights)["nodes"]}
