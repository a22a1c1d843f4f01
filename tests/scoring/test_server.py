import itertools
import json
from datetime import datetime

import pytest

from berth.sandbox.objects import container, pod
from berth.sandbox.processes import wait_for
from kube.annotations import RELEASED, THROTTLED
from runtime.errors import InputError
from scoring.model.pod_info import PodInfo, fields_of
from scoring.model.statement import MOST_BYTES
from scoring.server.questions import MOST_QUESTION_BYTES, read_question
from tests.support.lab import log_lines, names
from tests.support.rig import EPOCH, stored
from tests.support.specs import metric

METRICS = {"temp": metric("temp", weight=2), "cpu": metric("cpu")}
POWER = {"power": {"query": "power", "tolerance": 500}}
VALUES = {"temp": {"cool": 10, "idle": 80, "hot": 101}, "cpu": {"cool": 80, "idle": 10, "hot": 0}}


@pytest.fixture(autouse=True)
def _fleet(lab):
    for name in VALUES["temp"]:
        lab.node(name)
    lab.metrics.set(("power", {}, 400), **VALUES)


def test_rank(lab):
    scorer = lab.scorer(metrics=METRICS)
    question = {
        "pod": pod("p", {"happyedge.io/weight-cpu": "9"}),
        "nodeNames": ["idle", "cool", "nope"],
    }

    plain, weighted = lab.rank(scorer), lab.rank(scorer, cpu="9")
    posted = lab.http.request("POST", f"{scorer.url}/v1/rank", json=question).json()

    assert (plain["blocked"], names(plain["nodes"])) == (None, ["cool", "idle"])
    assert plain["rejected"][0]["reason"] == "temp is 101, past its worst of 100"
    assert names(weighted["nodes"]) == names(posted["nodes"]) == ["idle", "cool"]
    assert posted["rejected"] == [{"name": "nope", "reason": "no such node"}]


def test_bad_requests_get_a_reason(lab):
    scorer = lab.scorer(metrics=METRICS)
    bad_command = json.dumps({"pod": pod("p", containers=[{"command": 5}])})
    bad_cpu = json.dumps({"pod": pod("p", requests={"cpu": "lots"})})

    for method, path, body, status, words in [
        ("GET", "/v1/rank?weight-cpu=-1", None, 400, "Use a decimal of 0 or more"),
        ("GET", "/v1/rank?weight-tmp=1", None, 400, "names no metric. Use temp."),
        ("POST", "/v1/rank", "", 400, "not JSON"),
        ("POST", "/v1/rank", "{}", 400, "pod is missing"),
        ("POST", "/v1/rank", bad_cpu, 400, '"lots" is not a quantity'),
        ("POST", "/v1/rank", '{"pod": {"spec": {"containers": 5}}}', 400, "containers: 5 is not"),
        ("POST", "/v1/rank", bad_command, 400, "command: 5 is not a list"),
        ("POST", "/v1/rank", '{"pod": {}, "nodeNames": "a"}', 400, "is not a list"),
        ("POST", "/internal/board", '{"claims": []}', 404, "not found"),
        ("GET", "/nothing", None, 404, "not found"),
    ]:
        reply = lab.http.request(method, scorer.url + path, body=body)
        assert (reply.status, words in reply.json()["error"]) == (status, True), reply.data


def test_each_route_takes_a_body_up_to_its_own_limit(lab):
    """The scheduler cuts its statement to a limit that is above a question's."""
    scorer = lab.scorer(metrics=METRICS)
    statement = json.dumps({"leader": "a", "made_at": 0, "sites": [], "nodes": [], "assumed": {}})
    question = json.dumps({"pod": pod("p")})

    for method, path, body, status in [
        ("PUT", "/internal/statement", statement.ljust(MOST_BYTES), 200),
        ("POST", "/v1/rank", question.ljust(MOST_QUESTION_BYTES), 200),
        ("POST", "/v1/rank", question.ljust(MOST_QUESTION_BYTES + 1), 413),
    ]:
        assert lab.http.request(method, scorer.url + path, body=body).status == status


def test_a_swapped_config_is_picked_up_and_a_bad_one_is_not(lab, tmp_path):
    versions = itertools.count()

    def swap(text):
        """As the kubelet updates a ConfigMap: a new folder, and a link renamed over the old."""
        folder = tmp_path / f"..{next(versions)}"
        folder.mkdir()
        (folder / "config.yaml").write_text(text)
        (tmp_path / "..new").symlink_to(folder)
        (tmp_path / "..new").rename(tmp_path / "..data")

    def reloads(outcome):
        return lab.exported(scorer, "berth_scorer_config_reloads_total", outcome=outcome)

    (tmp_path / "config.yaml").symlink_to("..data/config.yaml")
    swap(json.dumps(lab.config(metrics={"temp": metric("temp")})))
    scorer = lab.scorer(tmp_path / "config.yaml")

    swap("prometheusURL: nowhere")
    wait_for(lambda: reloads("rejected"), "the rejection")
    assert names(lab.rank(scorer)["nodes"]) == ["cool", "idle"]
    assert lab.exported(scorer, "berth_scorer_config_current") == 0

    swap(json.dumps(lab.config(metrics={"cpu": metric("cpu")})))
    wait_for(lambda: reloads("applied"), "the reload")
    [line] = wait_for(lambda: log_lines(scorer, "config reloaded"), "its log line")
    assert any(" -> " in change for change in line["changes"])
    assert names(lab.rank(scorer)["nodes"]) == ["hot", "idle", "cool"]
    assert (reloads("rejected"), lab.exported(scorer, "berth_scorer_config_current")) == (1, 1)
    [line] = log_lines(scorer, "config edit rejected; the last good one stays")
    assert "has no scheme" in line["error"]


def test_the_breaker_pauses_pods_and_verbose_logs_tell_all(lab):
    empty = {"unused": {"nothing": metric("no_such_series")}}
    scorer = lab.scorer(
        flags=["-v"], metrics=METRICS, clusterMetrics=POWER, groups=empty, postBindDelay="1s"
    )
    scheduler = lab.scheduler(scorer, ["-v"])
    lab.metrics.set(("power", {}, 501), **VALUES)
    lab.rank(scorer, lambda ranking: ranking["blocked"])

    lab.pod("p")
    assert lab.waiting("p", "above its tolerance of 500")["reason"] == "SchedulingPaused"
    assert lab.exported(scorer, "berth_scorer_breaker_open") == 1
    lab.metrics.set(("power", {}, 500), **VALUES)
    assert lab.node_of("p") == "cool"

    assert log_lines(scheduler, "pod held")[0]["cluster_metrics"] == {"power": 501}
    assert log_lines(scheduler, "nodes scored")[0]["scores"] == {"cool": 100, "idle": 0}
    assert log_lines(scheduler, "node refused")[0]["reason"] == "temp is 101, past its worst of 100"
    wait_for(lambda: log_lines(scorer, "cooldown ended"), "the cooldown to be logged")
    assert log_lines(scorer, "cooldown started")
    warnings = log_lines(scorer, "query returned no results")
    assert len(warnings) > 1
    assert {line["metric"] for line in warnings} == {"nothing"}


def test_the_cooldown_spaces_out_binds(lab):
    for number in range(4):
        lab.pod(f"p{number}")

    _, scheduler = lab.start_berth(metrics=METRICS, postBindDelay="700ms")

    assert lab.waiting("p3", "cooling down for 0.7s")["reason"] == "SchedulingPaused"
    lab.wait_bound(4)
    placed = log_lines(scheduler, "placed")
    times = [datetime.fromisoformat(line["time"]).timestamp() for line in placed]
    assert [line["pod"][-2:] for line in placed] == ["p0", "p1", "p2", "p3"]
    assert lab.exported(scheduler, "berth_scheduler_attempts_total") == 4
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.7


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"pod": {}, "nodeNames": [%s"n"]}' % (b'"n",' * 20_000), "at most 20,000"),
        (b"[" * 100_000, "JSON"),
    ],
    ids=["names", "deep"],
)
def test_a_question_past_a_limit_is_refused(body, words):
    with pytest.raises(InputError, match=words):
        read_question(body, now=0)


RECORD = {"scheduler": "b", "used": 900, "containers": {"app": {"request": 1000, "limit": 8000}}}


@pytest.mark.parametrize(
    "asked",
    [
        pod("p", containers=[container(name, {"cpu": "1m"}) for name in ("app", "proxy")]),
        pod("p", {THROTTLED: json.dumps(RECORD)}, requests={"cpu": "250m"}),
        pod("p", {RELEASED: json.dumps({"node": "a", "devices": {"nvidia.com/gpu": 2}})}),
    ],
    ids=["token requests", "throttled", "released with devices"],
)
def test_a_pod_that_is_asked_about_is_read_as_the_scheduler_reads_it(asked):
    body = json.dumps({"pod": stored(asked)}).encode()

    assert read_question(body, now=EPOCH).pod == PodInfo(**fields_of(asked))


@pytest.mark.parametrize("asked", [{}, {"metadata": {"labels": {"a": None}}, "spec": None}])
def test_a_pod_that_is_asked_about_may_lack_any_field(asked):
    question = read_question(json.dumps({"pod": asked}).encode(), now=EPOCH)

    assert (question.age, question.pod.requests) == (0, {})
