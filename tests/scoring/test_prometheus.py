"""The real Prometheus, and a proxy in front of it for what only a proxy does."""

import json
import math
import signal
import threading
import time

import pytest

from berth.sandbox.processes import wait_for
from scoring.metrics.prometheus import Prometheus
from scoring.metrics.results import QueryError, Result
from scoring.model.series import Series
from tests.support.cli import berth
from tests.support.gateway import Gateway
from tests.support.lab import Metrics, log_lines, names
from tests.support.snapshots import config_of
from tests.support.specs import metric


def client(url, **settings):
    return Prometheus(config_of(prometheusURL=url, prometheus=settings).args)


@pytest.fixture
def proxy(sandbox, metrics):
    metrics.set(temp={"a": 40})
    with Gateway(sandbox, metrics.url) as gateway:
        yield gateway


def test_awkward_series_from_the_real_server(lab):
    for name in ("nan", "inf", "minus-inf", "two-gpus", "absent"):
        lab.node(name)
    addressed = lab.node("addressed")
    status = {"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.9"}]}}
    lab.api.patch(f"/api/v1/nodes/{addressed['metadata']['name']}/status", status)
    lab.metrics.set(
        ("temp", {"instance": "127.0.0.9:9100"}, 10),
        ("temp", {"node": "two-gpus", "gpu": "0"}, 20),
        ("temp", {"node": "two-gpus", "gpu": "1"}, 70),
        ("temp", {"node": "two-gpus", "gpu": "2"}, math.nan),
        temp={"nan": math.nan, "inf": math.inf, "minus-inf": -math.inf, "gone": 0},
    )
    budget = {"scalar": {"query": "scalar(vector(7))", "tolerance": 7}}

    ranking = lab.rank(lab.scorer(metrics={"temp": metric("temp")}, clusterMetrics=budget))

    values = {node["name"]: node["metrics"]["temp"]["value"] for node in ranking["nodes"]}
    assert values == {"addressed": 10, "two-gpus": 70}
    assert names(ranking["rejected"]) == ["absent", "inf", "minus-inf", "nan"]
    assert (ranking["blocked"], ranking["clusterMetrics"]["scalar"]["measured"]) == (None, 7)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("up[1m]", "is a range"),
        ('"text"', 'of type "string"'),
        ("sum(", "Prometheus says: .*parse error"),
    ],
)
def test_unusable_results(metrics, query, words):
    metrics.set()

    with pytest.raises(QueryError, match=words):
        client(metrics.url).query(query)


# The sandbox's Prometheus is older than native histograms, so that reply is made up.
HISTOGRAM = {"resultType": "vector", "result": [{"metric": {}, "histogram": [0, {"count": "1"}]}]}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((404, "<html>Not Found</html>"), "HTTP 404, and not as Prometheus does"),
        ((200, "[]"), "HTTP 200, and not as Prometheus does"),
        ((401, "Unauthorized"), "check the credentials"),
        ((200, json.dumps({"status": "success", "data": HISTOGRAM})), "histogram_quantile"),
    ],
)
def test_unusable_replies(proxy, answer, words):
    proxy.intercept = lambda headers: answer

    with pytest.raises(QueryError, match=words):
        client(proxy.url, **proxy.trust).query("temp")


def test_a_private_ca_must_be_named(proxy):
    with pytest.raises(QueryError, match="certificate verify failed"):
        client(proxy.url).query("temp")


def test_basic_auth_from_the_config_a_file_or_the_url(proxy, tmp_path):
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfp@ss\r\n")
    proxy.intercept = lambda h: None if h["Authorization"] == "Basic bWU6cEBzcw==" else (401, "")

    for prometheus in (
        client(proxy.url, basicAuth={"username": "me", "password": "p@ss"}, **proxy.trust),
        client(
            proxy.url,
            basicAuth={"username": "me", "passwordFile": str(tmp_path / "password")},
            **proxy.trust,
        ),
        client(proxy.url.replace("//", "//me:p%40ss@"), **proxy.trust),
    ):
        assert [series.value for series in prometheus.query("temp")] == [40]


def test_queries_run_together(proxy):
    all_arrived = threading.Barrier(8, timeout=5)
    proxy.intercept = lambda headers: all_arrived.wait() and None

    results = client(proxy.url, **proxy.trust).refresh([f"temp + {n}" for n in range(8)], {})

    assert [result.good[0].value for result in results.values()] == list(range(40, 48))


def test_a_token_rotates_and_no_secret_is_ever_shown(lab, proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text("first-secret\n")

    def accept(wanted):
        def intercept(headers):
            if (headers["Authorization"], headers["X-Scope-OrgID"]) != (wanted, "tenant-secret"):
                return 401, json.dumps({"status": "error", "error": f"refused {headers}"})
            return None

        proxy.intercept = intercept

    accept("Bearer first-secret")
    settings = {"bearerTokenFile": str(token), "headers": {"X-Scope-OrgID": "tenant-secret"}}
    scorer = lab.scorer(
        flags=["-v"],
        prometheusURL=proxy.url,
        prometheus={**settings, **proxy.trust},
        metrics={"t": metric("temp")},
    )

    accept("Bearer second-secret")
    failing = lab.rank(scorer, lambda ranking: ranking["freshness"][0]["error"])
    token.write_text("second-secret")
    lab.rank(scorer, lambda ranking: not ranking["freshness"][0]["error"])

    assert "refused" in failing["freshness"][0]["error"]
    assert "-secret" not in json.dumps(failing) + scorer.process.log.read_text()


def test_a_token_that_rotates_during_a_query_is_still_hidden(proxy, tmp_path):
    (token := tmp_path / "token").write_text("first-secret")

    def intercept(headers):
        token.write_text("second-secret")
        return 401, json.dumps({"status": "error", "error": headers["Authorization"]})

    proxy.intercept = intercept

    with pytest.raises(QueryError, match=r"says: Bearer \*\*\*$"):
        client(proxy.url, bearerTokenFile=str(token), **proxy.trust).query("temp")


def test_prometheus_under_a_prefix_hangs_stops_and_returns(lab):
    metrics = Metrics(lab.plane.sandbox, prefix="/prom")
    prometheus = lab.adopt(metrics.monitoring.process)
    metrics.set(temp={"a": 40})
    lab.node("a")
    scorer, _ = lab.start_berth(
        prometheusURL=f"{metrics.url}/",
        prometheus={"timeout": "1s"},
        maxAge="4s",
        metrics={"temp": metric("temp")},
    )

    prometheus.send_to_group(signal.SIGSTOP)
    stale = lab.rank(scorer, lambda ranking: ranking["freshness"][0]["error"])
    assert "did not answer within 1s" in stale["freshness"][0]["error"]
    assert (stale["blocked"], stale["nodes"][0]["metrics"]["temp"]["value"]) == (None, 40)

    prometheus.kill()
    lab.rank(scorer, lambda ranking: ranking["blocked"])
    lab.pod("p")
    assert lab.waiting("p", "the query of metric temp is failing")["reason"] == "SchedulingPaused"
    assert lab.exported(scorer, "berth_scorer_outage") == 1

    prometheus.restart()
    assert lab.node_of("p") == "a"


def test_without_prometheus_hold_refuses_to_start_and_schedule_goes_on(lab, tmp_path):
    args = {"prometheusURL": "http://127.0.0.1:1", "metrics": {"temp": metric("temp")}}
    (tmp_path / "c.json").write_text(json.dumps(args))
    lab.node("large", allocatable={"cpu": "64"})
    lab.node("a-small-one")

    refused = berth("scorer", "--config", tmp_path / "c.json", "--kubeconfig", lab.plane.kubeconfig)
    scorer, _ = lab.start_berth(**args, onOutage="schedule")
    lab.pod("p", requests={"cpu": "4"})

    assert refused.returncode == 1
    assert "Prometheus is unreachable: cannot query http://127.0.0.1:1" in refused.stderr
    assert lab.node_of("p") == "large"
    wait_for(lambda: log_lines(scorer, "starting without Prometheus"), "the warning")


def test_an_at_sign_in_the_urls_query_does_not_change_the_host(metrics):
    metrics.set(temp={"a": 40})

    assert client(f"{metrics.url}?tenant=ops@127.0.0.1:1").query("temp")[0].value == 40


def test_a_gateway_that_refuses_post_is_asked_by_get(proxy):
    proxy.refuses_post = True

    assert client(proxy.url, **proxy.trust).query('temp{node!="&+#"} + 1')[0].value == 41


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_reached_directly_and_a_proxy_is_named(sandbox, metrics, monkeypatch, host):
    metrics.set(temp={"a": 40})
    seen = []
    with Gateway(sandbox, None, tls=False) as forward:
        forward.intercept = lambda headers: seen.append(headers["Host"]) or (502, "")
        for name in ("NO_PROXY", "no_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", forward.url.replace("//", "//me:secret@"))

        assert client(metrics.url.replace("127.0.0.1", host)).query("temp")[0].value == 40
        with pytest.raises(
            QueryError, match=rf"through the proxy {forward.url}\) answered HTTP 502"
        ):
            client("http://prometheus.invalid").query("temp")

    assert seen == ["prometheus.invalid"]


def test_victoriametrics_flag_is_a_warning(proxy):
    """It cannot be had here, so its reply is made up."""
    data = {"resultType": "scalar", "result": [0, "1"]}
    reply = json.dumps({"status": "success", "isPartial": True, "data": data})
    proxy.intercept = lambda headers: (200, reply)

    with pytest.raises(QueryError, match="may be partial, with the warning: isPartial"):
        client(proxy.url, **proxy.trust).query("temp")


@pytest.mark.parametrize(("own", "kept"), [({}, []), ({"maxAge": "1h"}, [700])])
def test_a_partial_value_is_kept_for_its_own_sources_max_age(own, kept):
    budgets = {"power": {"query": "watts", "tolerance": 500, **own}}
    args = config_of(prometheusURL="http://127.0.0.1:1", clusterMetrics=budgets).args
    last = Result(doubted=[(Series({}, 700), time.monotonic() - 600)])

    result = Prometheus(args).refreshed("watts", last)

    assert sorted({each.value for each in result.partial}) == kept


@pytest.mark.parametrize(
    ("status", "words"),
    [(429, "limits the rate of queries"), (503, "starting, overloaded or down")],
)
def test_a_store_that_is_busy_is_not_blamed_on_the_url(proxy, status, words):
    proxy.intercept = lambda _: (status, "<html>Try later</html>")

    with pytest.raises(QueryError, match=f"HTTP {status}, .*{words}") as raised:
        client(proxy.url, **proxy.trust).query("temp")

    assert "prometheusURL" not in str(raised.value)
