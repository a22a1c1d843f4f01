"""Shedding with the real controllers and Eviction API. Kubelets and power are simulated."""

import itertools
import json
import time
from collections import Counter

import pytest

from berth.sandbox.kubelets import Kubelets
from berth.sandbox.priorities import create_priority_class
from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import condition
from kube.watch import Watch
from tests.support.cli import berth, kubectl
from tests.support.lab import berth_pod, log_lines
from tests.support.specs import deployment, metric

APPS, POLICY = "/apis/apps/v1", "/apis/policy/v1"
CORE = {"cpu": "1"}
SPARED = "PodDisruptionBudget allows no more"
HELD = "above its tolerance"
BRISK = {"onBreach": "evict", "breachFor": "300ms", "inFlight": {"window": "1500ms"}}


class Site:
    """Three nodes that draw 10 W a core, and a watch on how many pods of each app are ready."""

    def __init__(self, lab):
        self.lab, self.supply, self.fewest_web = lab, 105, None
        self._ready, self.evicted = {}, set()
        for name in "abc":
            lab.node(name)
        self.kubelets = Kubelets(lab.plane)
        self.watch = Watch(lab.api, lab.path(), dict, self._on_pod)
        self.watch.start()

    def samples(self):
        watts = 10 * sum(map(self.kubelets.cores_in_use, "abc"))
        return [("drawn", {}, watts), ("supply", {}, self.supply)]

    def _on_pod(self, key, pod):
        is_ready = pod and condition(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]
        if pod and "deletionTimestamp" in pod["metadata"] and "nodeName" in pod["spec"]:
            self.evicted.add(key)
        self._ready[key] = pod if is_ready else None
        if self.fewest_web is not None:
            self.fewest_web = min(self.fewest_web, self.counts()["web"])

    def ready(self, app):
        pods = filter(None, list(self._ready.values()))
        return [pod for pod in pods if pod["metadata"]["labels"]["app"] == app]

    def counts(self):
        return Counter({app: len(self.ready(app)) for app in ("web", "batch")})

    def wait_for(self, **counts):
        wait_for(lambda: self.counts() == Counter(counts), f"{counts} to be ready")


@pytest.fixture
def site(lab):
    site = Site(lab)
    with lab.metrics.following(site.samples):
        yield site
    site.watch.stop()
    site.kubelets.watch.stop()


def status(lab, scorer, *flags):
    return berth("status", "--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig, *flags)


def test_batch_is_shed_and_returns_while_a_critical_service_rolls_and_drains(lab, site):
    create_priority_class(lab.api, lab.namespace, 1000)
    lab.adopt(lab.plane.start_controller_manager(["deployment", "replicaset", "job", "disruption"]))
    power = {"query": "drawn", "toleranceQuery": "supply", "impact": {"perRequest": {"cpu": 10}}}
    scorer, first = lab.start_berth(
        **BRISK, evictionsPerMinute=100, clusterMetrics={"power": power}
    )
    web = deployment(berth_pod("", requests=CORE, priorityClassName=lab.namespace), replicas=3)
    lab.api.post(lab.path("deployments", group=APPS), web)
    budget = {"selector": web["spec"]["selector"], "minAvailable": 2}
    lab.api.post(
        lab.path("poddisruptionbudgets", group=POLICY),
        {"metadata": {"name": "web"}, "spec": budget},
    )
    ignore = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    template = berth_pod("", labels={"app": "batch"}, requests=CORE, restartPolicy="Never")
    job = {"parallelism": 25, "podFailurePolicy": {"rules": [ignore]}, "template": template}
    # Otherwise the Job's controller backs off for minutes, and meanwhile releases no ended pod.
    job |= {"completionMode": "Indexed", "completions": 25, "backoffLimitPerIndex": 0}
    site.wait_for(web=3)
    lab.api.post(lab.path("jobs", group="/apis/batch/v1"), {"metadata": {"name": "j"}, "spec": job})
    site.wait_for(web=3, batch=7)
    site.fewest_web = 3

    site.supply = 55
    wait_for(lambda: log_lines(first, "evicted"), "the first eviction")
    first.process.terminate()
    lab.scheduler(scorer)
    site.wait_for(web=3, batch=2)
    lab.wait_exported(scorer, "berth_scorer_budget_measured", 50, budget="power")
    site.supply = 15
    site.wait_for(web=2)
    for words in (SPARED, HELD):
        wait_for(lambda words=words: words in status(lab, scorer, "-ojson").stdout, words)
    # Only a breach's latest note is shown, and a round of evictions replaces it for a while.
    wait_for(lambda: SPARED in status(lab, scorer).stdout, "the table to say so too")
    # A leader that is stopped in mid-eviction cannot tell whether its last write landed.
    assert len(site.evicted) == 8
    site.supply = 105
    site.wait_for(web=3, batch=7)

    old = {pod["metadata"]["uid"] for pod in site.ready("web")}
    rolled = {"spec": {"template": {"metadata": {"annotations": {"release": "2"}}}}}
    lab.api.patch(lab.path("deployments", "web", APPS), rolled)
    kubectl(lab, "rollout", "status", "deployment/web", "--timeout=60s")
    site.wait_for(web=3, batch=7)
    assert old.isdisjoint(pod["metadata"]["uid"] for pod in site.ready("web"))
    kubectl(lab, "drain", node := site.ready("web")[0]["spec"]["nodeName"], "--timeout=60s")
    wait_for(lambda: site.counts()["web"] == 3, "the drained replica's successor")

    assert node not in {pod["spec"]["nodeName"] for pod in site.ready("web")}
    assert site.fewest_web == 2
    # Where its last pods go in one round, the Job is suspended and then resumed.
    conditions = lab.api.get(lab.path("jobs", "j", "/apis/batch/v1"))["status"].get("conditions")
    assert {(it["type"], it["status"]) for it in conditions or ()} <= {("Suspended", "False")}
    notes = [
        each["message"] for each in json.loads(status(lab, scorer, "-ojson").stdout)["evictions"]
    ]
    assert "Evicted by Berth: power is 50, against a tolerance of 15." in notes
    assert any("to make room for pod" in each for each in notes)
    for workload in ("job/j", "deployment/web"):
        assert "PodEvicted" in kubectl(lab, "describe", workload)


def job_pod(name, node="hot", **fields):
    pod = berth_pod(name, requests=CORE, nodeName=node, **fields)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


@pytest.fixture
def hot_scorer(lab):
    for name in ("hot", "cool"):
        lab.node(name)
    lab.metrics.set(temp={"hot": 83, "cool": 30})
    heat = metric("temp", 30, 80, impact={"perRequest": {"cpu": 4}, "window": "1m"})
    return lab.scorer(**BRISK, metrics={"temp": heat})


def test_cadvisors_counters_single_out_the_busy_pod(lab, hot_scorer):
    names = ("a", "b", "busy", "c")

    def counters():
        for name, container in itertools.product(names, ("main", "")):
            labels = {"namespace": lab.namespace, "pod": name, "container": container}
            # The series with no container is a total, and must not count.
            burns = name == ("busy" if container else "a")
            yield "container_cpu_usage_seconds_total", labels, 1000 * burns * time.monotonic()
        yield from (("temp", {"node": node}, value) for node, value in (("hot", 83), ("cool", 30)))

    def is_published():
        return b'/busy":' in lab.http.request("GET", f"{hot_scorer.url}/internal/publication").data

    with lab.metrics.following(counters):
        for name in names:
            lab.start(lab.submit(job_pod(name)))
        wait_for(is_published, "a rate")
        scheduler = lab.scheduler(hot_scorer)
        evicted = wait_for(lambda: log_lines(scheduler, "evicted"), "an eviction")

    assert [line["pod"] for line in evicted] == [f"{lab.namespace}/busy"]


def test_the_api_servers_refusal_is_respected_by_a_scheduler_that_cannot_see_it_coming(
    lab, hot_scorer
):
    lab.submit(job_pod("guarded", labels={"app": "guarded"}))
    lab.api.patch(lab.path(name="guarded/status"), {"status": {"phase": "Running"}})
    create_priority_class(lab.api, lab.namespace, 1)
    lab.start(lab.submit(job_pod("next", priorityClassName=lab.namespace)))
    budget = {"selector": {"matchLabels": {"app": "guarded"}}, "minAvailable": 1}
    lab.api.post(
        lab.path("poddisruptionbudgets", group=POLICY), {"metadata": {"name": "b"}, "spec": budget}
    )
    groups = ",batch,storage.k8s.io,coordination.k8s.io,events.k8s.io"
    kubeconfig, _ = lab.account((groups, "*", "*"))

    scheduler = lab.scheduler(hot_scorer, [f"--kubeconfig={kubeconfig}"])

    lab.wait_exported(scheduler, "berth_scheduler_evictions_total", 1, result="evicted")
    assert [line["pod"].split("/")[1] for line in log_lines(scheduler, "eviction refused")] == [
        "guarded"
    ]
    assert ["deletionTimestamp" in lab.get(each)["metadata"] for each in ("guarded", "next")] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("lacking", "words"), [("pods/eviction", "may not create pods/eviction"), ("leases", "leases")]
)
def test_without_a_right_nothing_is_evicted_and_the_status_says_why(
    lab, hot_scorer, lacking, words
):
    lab.submit(job_pod("p"))
    kinds = {"pods/eviction", "leases", "events"} - {lacking}
    kubeconfig, _ = lab.account(("*", "*", "list,watch"), ("*", ",".join(kinds), "*"))
    name = f"{DEFAULT_SCHEDULER_NAME}-{lacking.replace('/', '-')}"
    flags = [f"--scheduler-name={name}"]

    scheduler = lab.scheduler(
        hot_scorer, [f"--kubeconfig={kubeconfig}", "--no-leader-elect", *flags]
    )

    def past_limit():
        [found] = json.loads(status(lab, hot_scorer, "-ojson", *flags).stdout)["pastLimits"]
        return found["relief"] and found

    found = wait_for(past_limit, "the event")
    assert (found["node"], found["value"], found["limit"]) == ("hot", 83, 80)
    assert all(each in found["relief"]["message"] for each in ("Nothing can be evicted", words))
    assert lab.exported(scheduler, "berth_scheduler_breach_seconds", place="hot") > 0
    assert "deletionTimestamp" not in lab.get("p")["metadata"]
