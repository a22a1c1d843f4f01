"""`impact: auto` on the sandbox, at ten times the usual pace. Power and use are simulated."""

import textwrap
import time
from urllib.parse import parse_qsl, urlencode

import pytest

from berth.sandbox.kubelets import Kubelets
from berth.sandbox.processes import wait_for
from runtime.yaml_reader import parse_yaml
from scoring.metrics import history
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import Result
from scoring.model.series import Series
from tests.support.cli import run_check
from tests.support.gateway import Gateway
from tests.support.lab import berth_pod, log_lines
from tests.support.snapshots import config_of

NODES = ["a", "b", "c", "d"]
IDLE, PER_CORE, TOLERANCE = 100, 10, 605


def budget(impact):
    return {
        "scrapeInterval": "1s",
        "inFlight": {"window": "6s", "warmUp": "18s", "usage": {"cpu": "busy_cores"}},
        "clusterMetrics": {"power": {"query": "drawn", "tolerance": TOLERANCE, "impact": impact}},
    }


@pytest.fixture
def watts(lab):
    for name in NODES:
        lab.node(name, allocatable={"cpu": "32"})
    kubelets = Kubelets(lab.plane)

    def watts():
        return IDLE + PER_CORE * sum(map(kubelets.cores_in_use, NODES))

    def samples():
        cores = {name: kubelets.cores_in_use(name) for name in NODES}
        used = [("busy_cores", {"node": name}, each) for name, each in cores.items()]
        return [*used, ("drawn", {}, IDLE + PER_CORE * sum(cores.values()))]

    with lab.metrics.following(samples):
        yield watts
    kubelets.watch.stop()


def worker(number, job="j", cores=1):
    pod = berth_pod(f"p{number}", requests={"cpu": str(cores)})
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job, "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    return pod


def report(lab, scorer):
    return lab.http.request("GET", f"{scorer.url}/v1/impact").json()


def test_a_budget_holds_from_nothing_through_a_restart_and_check_learns_the_same(lab, watts):
    scorer, scheduler = lab.start_berth(**budget("auto"))
    lab.create_all(lab.path(), map(worker, range(80)))

    wait_for(lambda: watts() > IDLE + 10 * PER_CORE, "a second round")
    for server in (scorer, scheduler):
        server.process.kill()
    lab.api.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/default/leases")
    for server in (scorer, scheduler):
        server.process.restart()

    wait_for(lambda: watts() > TOLERANCE - 2 * PER_CORE, "the budget to fill", timeout=120)
    lab.rank(scorer, lambda ranking: not ranking["clusterMetrics"]["power"]["inFlight"])
    assert IDLE + PER_CORE * (80 - lab.settled()[None]) <= TOLERANCE
    [learnt] = report(lab, scorer)["clusterMetrics"]["power"].values()
    assert learnt["perRequest"]["cpu"]["likely"] == pytest.approx(PER_CORE, rel=0.15)
    assert log_lines(scorer, "learning starts from history")

    output = run_check(lab, lab.config(**budget({"perRequest": {"cpu": 5}}))).stdout
    assert "Its cpu is set to 5, but is 10" in output
    pasted = parse_yaml(textwrap.dedent(output.split("key:\n")[1].split("\n\n")[0]), "pasted").value
    impact = config_of(**budget(pasted["clusterMetrics"]["power"]["impact"])).args.cluster_metrics
    assert PER_CORE <= impact["power"].impact.per_request["cpu"] < 1.4 * PER_CORE


def test_without_history_it_starts_from_nothing_says_so_and_tries_again(lab, watts):
    with Gateway(lab.plane.sandbox, lab.metrics.url, tls=False) as gateway:
        gateway.refuses_route = "query_range"
        scorer = lab.scorer(**budget("auto"), prometheusURL=gateway.url)

        [line] = wait_for(lambda: log_lines(scorer, "learning starts from nothing"), "the warning")

        assert (line["level"], "HTTP 404" in report(lab, scorer)["history"]) == ("warning", True)
        lab.scheduler(scorer)
        lab.pod("p", requests={"cpu": "1"})
        wait_for(lambda: watts() == IDLE + PER_CORE, "a first pod")

        gateway.refuses_route = None
        wait_for(lambda: log_lines(scorer, "learning starts from history"), "another try")
        assert report(lab, scorer)["history"].startswith("read for")


def giving(series):
    return {"time()": Result(good=[Series({}, 0)] * series)}


def test_history_is_read_in_parts_and_within_its_bound(metrics, monkeypatch):
    metrics.set()
    prometheus, asked = Prometheus(config_of(prometheusURL=metrics.url).args), []
    read = prometheus.history
    monkeypatch.setattr(prometheus, "history", lambda q, at: asked.append(len(at)) or read(q, at))

    steps = list(history.replay(prometheus, giving(35_000), 9e8, 15, 240))

    assert [(at, found["time()"].good[0].value) for at, found in steps] == [
        (9e8 - 15 * back,) * 2 for back in reversed(range(28))
    ]
    assert asked == [2] * 14


def test_a_server_that_aligns_ranges_to_their_step_is_read_rightly(sandbox, metrics):
    def aligned(form):
        fields = dict(parse_qsl(form.decode()))
        for key in ("start", "end"):
            fields[key] = float(fields[key]) // float(fields["step"]) * float(fields["step"])
        return urlencode(fields)

    metrics.set()
    with Gateway(sandbox, metrics.url, tls=False) as gateway:
        gateway.rewrite = aligned
        prometheus = Prometheus(config_of(prometheusURL=gateway.url).args)

        steps = list(history.replay(prometheus, giving(1), 9e8 + 14, 15, 8))

    assert len(steps) == 8
    assert all([each.value for each in found["time()"].good] == [at] for at, found in steps)


def test_only_pods_that_succeed_by_themselves_end_the_wait_for_their_workload(lab, watts):
    def waits():
        """By each workload's cores."""
        habits = report(lab, scorer)["habits"]
        cores = (int(each["template"].rpartition("cpu=")[2]) // 1000 for each in habits)
        seconds = (each["clusterMetrics"]["power"]["waitSeconds"] for each in habits)
        return dict(zip(cores, seconds, strict=True))

    warm_up = 30
    succeeds, fails, is_evicted = 4, 3, 2
    disrupted = [{"type": "DisruptionTarget", "status": "True"}]
    last_statuses = {
        fails: {"phase": "Failed"},
        is_evicted: {"phase": "Succeeded", "conditions": disrupted},
        succeeds: {"phase": "Succeeded"},
    }
    pods = [cores for cores in last_statuses for _ in range(3)]
    config = budget({"perRequest": {"cpu": PER_CORE}})
    config |= {"scrapeInterval": "250ms", "inFlight": {"window": "1s", "warmUp": f"{warm_up}s"}}
    scorer, _ = lab.start_berth(**config)
    for number, cores in enumerate(pods):
        lab.submit(worker(number, job=f"of-{cores}-cores", cores=cores))
    wait_for(lambda: watts() == IDLE + PER_CORE * sum(pods), "every pod to run")
    a_whole_life_later = time.monotonic() + warm_up / 2
    wait_for(lambda: time.monotonic() > a_whole_life_later, "them to have run for long enough")

    for number, cores in enumerate(pods):
        lab.api.patch(lab.path(name=f"p{number}/status"), {"status": last_statuses[cores]})

    wait_for(lambda: waits()[succeeds] < warm_up, "the one that succeeded to be watched")
    assert (waits()[fails], waits()[is_evicted]) == (warm_up, warm_up)
