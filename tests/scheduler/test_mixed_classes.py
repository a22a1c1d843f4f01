"""One meter over cheap and costly nodes, which have only ever been loaded together."""

import random

import pytest

from tests.support.feed import WARM_UP, Feed, Load

TYPE = "node.kubernetes.io/instance-type"
WATTS_FOR_A_CORE = {"a": 2, "b": 2, "c": 2, "d": 2, "z": 20}
TOLERANCE = 700

pytestmark = pytest.mark.slow


class MixedFeed(Feed):
    def _watts_of(self, name):
        return WATTS_FOR_A_CORE[self.rig.pods[name]["spec"]["nodeName"]] * self._cores_of(name)


@pytest.mark.parametrize("sees", [(), ("usage",)], ids=["by starts", "by usage"])
def test_a_burst_on_the_costly_class_alone_stays_within_the_budget(sees):
    nodes = list(WATTS_FOR_A_CORE)
    feed = MixedFeed(nodes=nodes, sees=sees, budget={"tolerance": TOLERANCE, "unit": "W"})
    for node in nodes:
        labels = {TYPE: "costly" if node == "z" else "cheap"}
        feed.rig.node(node, labels, allocatable={"cpu": "64", "memory": "256Gi"})
    feed.run(120)
    rng = random.Random(1)
    for wave in range(8):
        count = rng.randint(2, 8)
        pods = [feed.add(count, Load(1), workload=f"wave{wave}x", nodeName=it) for it in nodes]
        feed.run(300)
        for name in (name for on_a_node in pods for name in on_a_node):
            feed.end(name)
        feed.run(200)
    feed.run(WARM_UP)

    feed.add(60, Load(1), workload="burst", image="other", nodeSelector={TYPE: "costly"})

    assert 0.8 * TOLERANCE <= feed.run(1500).peak <= TOLERANCE
