"""`--shadow` on the real API server, with the test as the other scheduler."""

from berth.sandbox.objects import pod
from berth.sandbox.processes import wait_for
from tests.support.lab import LEASES, log_lines
from tests.support.specs import metric


def test_each_bind_is_judged_with_no_right_to_write(lab):
    temps = {"cool": 10, "twin": 10, "warm": 60, "hot": 120}
    for name in temps:
        lab.node(name)
    lab.metrics.set(("power", {}, 101), temp=temps)
    budget = {"query": "power", "tolerance": 100, "podSelector": {"batch": "yes"}}
    scorer = lab.scorer(
        metrics={"temp": metric("temp")},
        clusterMetrics={"power": budget},
        inFlight={"window": "0s"},
    )
    kubeconfig, _ = lab.account(("*", "*", "list,watch"))
    shadow = lab.scheduler(scorer, ["--shadow", f"--kubeconfig={kubeconfig}"])
    wait_for(lambda: log_lines(shadow, "shadowing"), "the first lists")
    lab.pod("berths-own")
    lab.submit(pod("born-bound", nodeName="hot"))

    for name, node in (("a", "cool"), ("b", "twin"), ("c", "warm"), ("d", "hot"), ("e", "cool")):
        lab.submit(pod(name, labels={"batch": "yes"} if name == "e" else {}))
        nomination = {"status": {"nominatedNodeName": node}}  # Which must not sway Berth.
        lab.api.patch(lab.path(name=f"{name}/status"), nomination)
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        lab.api.post(lab.path(name=f"{name}/binding"), binding)

    for outcome, count in {"agreed": 2, "otherwise": 1, "refused": 1, "waited": 1}.items():
        lab.wait_exported(shadow, "berth_scheduler_shadow_decisions_total", count, outcome=outcome)
    details = {line["outcome"]: line["detail"] for line in log_lines(shadow, "shadow decision")}
    assert details["refused"].startswith("temp is 120, past its worst of 100. Berth would have")
    assert ("nodeName" in lab.get("berths-own")["spec"], list(lab.api.items(LEASES))) == (False, [])
    assert "forbidden" not in shadow.process.log.read_text()
