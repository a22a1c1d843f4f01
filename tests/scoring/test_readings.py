"""Bad meters and true extremes, as a real Prometheus shows them to the scorer's state."""

import itertools
import json
import math
import re
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest

from berth.sandbox import objects
from berth.sandbox.processes import free_port, wait_for
from runtime.yaml_reader import parse_yaml
from scheduler.shedding.overloads import Overloads
from scoring.config.schema import InFlight
from scoring.learning.estimator import Estimator
from scoring.learning.report import impact_report
from scoring.metrics.prometheus import Prometheus
from scoring.model.fleet import Node
from scoring.readings.faults import Kind
from scoring.server.learning import read_history
from tests.support.cli import berth
from tests.support.debian import is_debian, unpacked
from tests.support.gateway import Gateway
from tests.support.lab import Metrics
from tests.support.paths import ROOT
from tests.support.snapshots import config_of, pod_info, snapshot_of, state_of
from tests.support.specs import metric

OVERFLOW = 4_294_967.295
IDLE = {"a": 100, "b": 100, "c": 100}
OUT_OF_SERVICE = objects.taint("node.kubernetes.io/out-of-service", effect="NoExecute")
_numbers = itertools.count()


class Feed:
    """Three nodes under one budget. In a query, `@` begins the names that are this test's alone."""

    def __init__(self, metrics, query="sum(@watts)", *, url=None, args=None, **budget):
        self._metrics = metrics
        self.prefix = f"feed{next(_numbers)}_"
        impact = {"perRequest": {"cpu": 10}}
        power = {"query": query, "tolerance": 505, "impact": impact, **budget}
        args = args or {"clusterMetrics": {"power": power}}
        args = json.loads(json.dumps(args).replace("@", self.prefix))
        self._config = config_of(prometheusURL=url or metrics.url, **args)
        self.restart()

    def restart(self):
        self.state = state_of(self._config, "abc")
        self.results = {}

    def read(self, *samples, watts=()):
        """Samples are a name, labels, a value and perhaps a time."""
        by_node = [("watts", {"node": node}, value) for node, value in dict(watts).items()]
        named = ((self.prefix + name, *rest) for name, *rest in (*samples, *by_node))
        self._metrics.set(*named)
        return self.poll()

    def poll(self):
        queries = self._config.args.polled_queries()
        self.results = Prometheus(self._config.args).refresh(queries, self.results)
        self.state.set_results(self._config, self.results)
        self.snapshot = snapshot_of(self.state, time.monotonic())
        return self

    @property
    def measured(self):
        value = self.snapshot.budgets.shown().measured.item(0)
        return None if math.isnan(value) else value

    @property
    def excess_to_shed(self):
        return sum(each.excess for each in Overloads(self.snapshot.publication).breached())

    @property
    def faults(self):
        return {(fault.kind, fault.place) for _, fault in self.state.measurer.faults()}

    def set_node(self, name, *, ready=True, **spec):
        node = objects.node(name, **spec)
        node["status"]["conditions"][0]["status"] = str(ready)
        self.state.set_node(name, Node.parse(node))

    def run_pod(self, name, node, *, ago=0, **fields):
        at = time.monotonic() - ago
        pod = pod_info(name, node, {"cpu": 1000}, bound_at=at, running_since=at, **fields)
        self.state.set_pod(name, pod, time.monotonic())

    def in_flight_after(self, seconds):
        """As if the same results went on coming."""
        results = {query: replace(each, due_by=math.inf) for query, each in self.results.items()}
        self.state.set_results(self._config, results)
        return snapshot_of(self.state, time.monotonic() + seconds).budgets.account.in_flight.item(0)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("sum(@watts)", 340),
        ("sum(sum by (node) (@watts)) / 1000", 0.34),
        ("1.5 * sum(@watts) + 10", 520),
        ('sum(@watts{node=~"\\\\w"}) or vector(0)', 340),
        ("sum(@watts) unless on () (time() - timestamp(@watts) > 60)", 340),
        ('sum(@watts{node="a"}) + sum(@watts{node!="a"})', 340),
        ("sum(@watts) * scalar(vector(1))", 320),
    ],
)
def test_a_series_that_vanishes_from_under_a_sum_draws_what_it_last_did(metrics, query, expected):
    feed = Feed(metrics, query).read(watts={"a": 100, "b": 100, "c": 120})

    feed.read(watts={"a": 120, "b": 100})

    assert (feed.measured, feed.faults) == (pytest.approx(expected), {(Kind.SILENT, "c")})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda feed: feed.set_node("c", ready=False), 300),
        (lambda feed: feed.set_node("c", taints=[OUT_OF_SERVICE]), 200),
        (lambda feed: feed.state.set_node("c", None), 200),
    ],
    ids=["not ready", "out of service", "deleted"],
)
def test_a_silent_node_is_held_until_it_is_known_to_be_off(metrics, change, expected):
    feed = Feed(metrics).read(watts=IDLE).read(watts={"a": 100, "b": 100})

    change(feed)

    assert feed.poll().measured == expected


def test_the_status_names_a_meter_that_is_silent_within_a_sum(lab):
    for name in IDLE:
        lab.node(name)
    lab.metrics.set(status_watts=IDLE)
    scorer = lab.scorer(clusterMetrics={"power": {"query": "sum(status_watts)", "tolerance": 505}})
    lab.rank(scorer, until=lambda it: it["clusterMetrics"]["power"]["measured"] == 300)
    flags = ["--scorer-url", scorer.url, "--kubeconfig", lab.plane.kubeconfig]

    lab.metrics.set(status_watts={"a": 100, "b": 100})
    lab.wait_exported(scorer, "berth_scorer_meter_faults", 1, metric="power", kind="silent")

    [fault] = json.loads(berth("status", *flags, "-o", "json").stdout)["faults"]
    assert (fault["metric"], fault["place"], fault["kind"]) == ("power", "c", "silent")
    assert re.search(r"Meters at fault.*power +c +Its series", berth("status", *flags).stdout, re.S)


def test_a_silent_node_that_returns_is_believed(metrics):
    feed = Feed(metrics).read(watts=IDLE).read(watts={"a": 100, "b": 100})

    feed.read(watts=IDLE | {"c": 70})

    assert (feed.measured, feed.faults) == (270, set())


def test_only_the_pods_on_a_silent_node_stay_in_flight(metrics):
    feed = Feed(metrics).read(watts=IDLE).read(watts={"a": 100, "b": 100})
    feed.run_pod("heard", "a")
    feed.run_pod("unheard", "c")
    feed.run_pod("in its last reading", "c", ago=3600)

    assert feed.in_flight_after(3600) == 10


def bmcs(*values, first=0, **labels):
    return [("watts", {"instance": f"bmc{at}", **labels}, v) for at, v in enumerate(values, first)]


def nodes(names):
    return [("watts", {"node": name}, 100) for name in names]


def restarted_after(metrics, history, url=None):
    budget = {"power": {"query": "sum(@watts)", "tolerance": 505}}
    feed = Feed(metrics, url=url, args={"clusterMetrics": budget, "inFlight": {"window": "1s"}})
    store = Prometheus(feed.state.config.args)
    for samples in history:
        feed.read(*samples)
        total = sum(value for *_, value in samples)
        at_the_last_step = f"last_over_time(sum({feed.prefix}watts)[2s:1s]) == {total}"
        wait_for(lambda: store.query(at_the_last_step), "a step of the history")  # noqa: B023
    feed.restart()
    return feed


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([nodes("abc"), nodes("ab")], (300, {(Kind.SILENT, "c")})),
        ([bmcs(100, 120), bmcs(100)], (220, {(Kind.SILENT, "bmc1")})),
        ([bmcs(100, 120), bmcs(100, 0)], (220, {(Kind.IMPOSSIBLE, "bmc1")})),
        ([nodes("abz"), nodes("ab")], (200, set())),
        ([bmcs(100), bmcs(110, first=1), bmcs(120, first=2)], (120, set())),
    ],
    ids=[
        "a node",
        "a meter of no node",
        "failed at 0",
        "a deleted node",
        "a meter that has moved twice",
    ],
)
def test_what_went_silent_before_a_restart_is_still_held(metrics, history, expected):
    feed = restarted_after(metrics, history)

    assert (feed.poll().measured, feed.faults) == expected


def test_a_meter_that_went_to_0_with_its_node_before_a_restart_is_believed(metrics):
    feed = restarted_after(metrics, [bmcs(100, 120), bmcs(100, 0)])
    feed.set_node("c", ready=False)

    assert (feed.poll().measured, feed.faults) == (100, set())


def test_a_look_back_that_fails_is_tried_again(sandbox, metrics):
    with Gateway(sandbox, metrics.url, tls=False) as gateway:
        feed = restarted_after(metrics, [nodes("abc"), nodes("ab")], url=gateway.url)
        gateway.refuses_text = "changes"
        assert feed.poll().measured == 200

        gateway.refuses_text = None

        assert (feed.poll().measured, feed.faults) == (300, {(Kind.SILENT, "c")})


def test_one_of_a_sites_meters_is_held_at_that_site_alone(metrics):
    def meters(*names):
        return [("watts", {"site": name[:-1], "phase": name[-1]}, 100) for name in names]

    feed = Feed(metrics, "sum by (site) (@watts)", topologyKey="site")
    feed.set_node("a", labels={"site": "east"})
    feed.set_node("b", labels={"site": "west"})

    feed.read(*meters("east1", "east2", "west1", "west2")).read(*meters("east1", "west1", "west2"))

    assert feed.snapshot.budgets.account.measured[:2].tolist() == [200, 200]
    assert feed.snapshot.measured.budget_is_silent.tolist() == [[True, False, False]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            {"node": "a", "instance": "old:1", "pod": "x"},
            {"node": "a", "instance": "new:1", "pod": "y"},
        ),
        ({"Hostname": "a", "driver": "550"}, {"Hostname": "a", "driver": "560"}),
        ({"Hostname": "a"}, {"Hostname": "a", "exported_namespace": "ns", "exported_pod": "job"}),
        ({"instance": "old:1", "outlet": "3"}, {"instance": "new:1", "outlet": "3"}),
    ],
    ids=["a new exporter pod", "a new driver", "a GPU is given to a pod", "a new address"],
)
def test_a_series_that_takes_anothers_place_is_not_counted_beside_it(metrics, before, after):
    feed = Feed(metrics).read(("watts", before, 100), watts={"b": 100})

    feed.read(("watts", after, 110), watts={"b": 100})

    assert (feed.measured, feed.faults) == (210, set())


def test_series_that_come_and_go_with_pods_hold_nothing_unless_their_exporter_is_down(metrics):
    def pods(**nodes):
        labels = ({"namespace": "ns", "pod": pod, "node": node} for pod, node in nodes.items())
        return [("watts", each, 10) for each in labels]

    feed = Feed(metrics)
    feed.run_pod("ns/running", "c")
    feed.read(*pods(first="a", second="a", only="b", running="c"))

    assert feed.read(*pods(first="a", running="c")).measured == 20
    assert feed.read(*pods(first="a")).measured == 20
    feed.state.set_pod("ns/running", None, time.monotonic())
    assert feed.poll().measured == 10


def test_an_exporters_own_pod_is_not_one_that_its_series_follow(metrics):
    def exporters(nodes):
        return [("watts", {"node": n, "namespace": "ns", "pod": f"on-{n}"}, 100) for n in nodes]

    feed = Feed(metrics)
    feed.run_pod("ns/on-c", "c", is_daemon=True)
    feed.read(*exporters("abc"))
    feed.state.set_pod("ns/on-c", None, time.monotonic())

    assert feed.read(*exporters("a")).measured == 300


@pytest.mark.parametrize("proxy", [{}, {"node": "a"}], ids=["no node", "its proxy's node"])
@pytest.mark.parametrize("targets", [["bmc0"], ["bmc0:623", "bmc1:623"]])
def test_meters_are_held_when_the_pod_that_probes_them_ends(metrics, targets, proxy):
    exporter = {"namespace": "ns", "pod": "redfish", **proxy}
    feed = Feed(metrics)
    feed.run_pod("ns/redfish", "a")
    feed.read(*(("watts", {"instance": it, **exporter}, 100) for it in targets), watts={"b": 100})

    feed.state.set_pod("ns/redfish", None, time.monotonic())

    assert feed.read(watts={"b": 100}).measured == 100 + 100 * len(targets)


@pytest.mark.parametrize("instance", ["a:cadvisor", "a.example.com"])
def test_a_kubelets_pods_are_not_taken_for_probes(metrics, instance):
    def pods(*names):
        labels = {"namespace": "ns", "node": "a", "instance": instance}
        return [("pod_watts", {**labels, "pod": name, "id": name}, 10) for name in names]

    feed = Feed(metrics, "sum(@pod_watts)").read(*pods("x", "y", "z")).read(*pods("x"))

    assert (feed.measured, feed.faults) == (10, set())


def test_a_meter_in_kilowatts_is_not_believed_at_0(metrics):
    assert Feed(metrics, "sum(@pdu_kW)").read(("pdu_kW", {}, 0)).measured is None


def test_keplers_series_follow_the_pods_that_they_measure(metrics):
    def pods(*names):
        exporter = {"node": "a", "namespace": "monitoring", "pod": "kepler"}
        return [
            ("pod_watts", {**exporter, "pod_name": n, "pod_namespace": "ns"}, 10) for n in names
        ]

    feed = Feed(metrics, "sum(@pod_watts)").read(*pods("x", "y", "z")).read(*pods("x"))

    assert (feed.measured, feed.faults) == (10, set())


@pytest.mark.parametrize(
    ("then", "kind"),
    [([80], Kind.SILENT), ([0, 0], Kind.IMPOSSIBLE), ([80, OVERFLOW], Kind.IMPOSSIBLE)],
)
def test_a_gpu_is_a_meter_for_as_long_as_its_pod_runs(metrics, then, kind):
    def gpus(node, values):
        for at, value in enumerate(values):
            pod = {"exported_namespace": "ns", "exported_pod": f"{node}{at}"}
            yield "GPU_POWER_USAGE", {"Hostname": node, "UUID": f"{node}{at}", **pod}, value

    feed = Feed(metrics, "sum(@GPU_POWER_USAGE)")
    for name in ("a0", "a1", "b0", "b1"):
        feed.run_pod(f"ns/{name}", name[0])
    feed.read(*gpus("a", [80, 80]), *gpus("b", [80, 80]))

    feed.read(*gpus("a", [80, 80]), *gpus("b", then))

    assert (feed.measured, {each for each, _ in feed.faults}) == (pytest.approx(320), {kind})
    feed.state.set_pod("ns/b1", None, time.monotonic())
    assert feed.read(*gpus("a", [80, 80]), *gpus("b", [80])).measured == 240


def test_gpus_that_are_summed_by_their_uuid_go_with_their_node(metrics):
    def gpus(nodes):
        return [("watts", {"Hostname": node, "UUID": f"GPU-{node}"}, 100) for node in nodes]

    feed = Feed(metrics, "sum(max by (UUID) (@watts))").read(*gpus("abc")).read(*gpus("ab"))
    assert feed.measured == 300

    feed.state.set_node("c", None)

    assert feed.poll().measured == 200


def test_where_a_join_gives_the_site_a_silent_node_costs_no_other(metrics):
    query = "sum by (site) (sum by (node) (@watts) * on (node) group_left (site) @info)"
    sites = {"a": "east", "b": "east", "c": "west"}
    info = [("info", {"node": node, "site": site}, 1) for node, site in sites.items()]
    feed = Feed(metrics, query, topologyKey="site")
    for node, site in sites.items():
        feed.set_node(node, labels={"site": site})

    feed.read(*info, watts=IDLE).read(*info, watts={"a": 100, "c": 1500})

    assert feed.snapshot.budgets.account.measured[:2].tolist() == [200, 1500]
    assert feed.snapshot.measured.budget_is_silent.tolist() == [[False, True, False]]
    assert feed.excess_to_shed == 995


@pytest.mark.parametrize("then", [[150], [150, 0]], ids=["vanishes", "reads 0"])
@pytest.mark.parametrize("proxy", [{}, {"node": "a"}], ids=["no node", "its proxy's node"])
def test_a_bmc_that_is_scraped_through_a_proxy_is_held(metrics, proxy, then):
    feed = Feed(metrics).read(*bmcs(150, 150, **proxy)).read(*bmcs(*then, **proxy))

    assert feed.measured == 300


def test_one_of_a_nodes_sensors_may_read_0(metrics):
    def zones(*values):
        return [("watts", {"node": "a", "zone": str(at)}, each) for at, each in enumerate(values)]

    feed = Feed(metrics).read(*zones(150, 5)).read(*zones(150, 0))

    assert (feed.measured, feed.faults) == (150, set())


def test_a_meter_of_no_node_is_believed_at_0_only_if_a_node_goes_off_with_it(metrics):
    feed = Feed(metrics).read(*bmcs(100, 100, 100)).read(*bmcs(100, 0, 0))
    assert feed.measured == 300

    feed.set_node("c", ready=False)

    assert feed.poll().poll().measured == 200


def test_a_meter_that_is_impossible_from_the_first_is_taken_to_be_like_the_largest(metrics):
    assert Feed(metrics).read(watts={"a": 90, "b": 110, "c": OVERFLOW}).measured == pytest.approx(
        310
    )


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e19])
def test_a_meter_that_spoils_the_sum_costs_only_its_own_share(metrics, value):
    feed = Feed(metrics, "1.5 * sum(@watts) + 10").read(watts=IDLE)

    feed.read(watts={"a": 120, "b": 100, "c": value})

    assert (feed.measured, feed.faults) == (490, {(Kind.IMPOSSIBLE, "c")})
    assert feed.read(watts={"a": 100, "b": 100}).measured == 460


def test_a_meter_that_spoils_a_bare_sum_from_the_first_costs_only_its_own_share(metrics):
    assert Feed(metrics).read(watts={"a": 90, "b": 110, "c": math.nan}).measured == 310


def test_a_true_total_may_be_the_number_of_an_overflow(metrics):
    feed = Feed(metrics, tolerance=40_000).read(watts={"a": 16_000, "b": 16_767})

    assert (feed.measured, feed.faults) == (32_767, set())


@pytest.mark.parametrize("code", [-1, -9999])
def test_an_error_code_is_not_taken_for_a_net_meters_export(metrics, code):
    feed = Feed(metrics, "@watts").read(*bmcs(300))

    assert [feed.read(*bmcs(each)).measured for each in (code, 0, 310)] == [None, None, 310]


def test_a_unit_of_power_outweighs_a_word_in_the_name(metrics):
    feed = Feed(metrics, "sum(@thermal_load)", unit="W").read(("thermal_load", {}, 3000))

    assert (feed.measured, feed.faults) == (3000, set())


def test_a_counter_that_ends_is_held_at_its_rate_from_before_it_faded(metrics):
    args = {"clusterMetrics": {"power": {"query": "sum(rate(@joules[2s]))", "tolerance": 505}}}
    feed = Feed(metrics, args=args)
    nodes = ["a", "b"]

    def counters():
        return [(f"{feed.prefix}joules", {"node": n}, 100 * time.monotonic()) for n in nodes]

    with metrics.following(counters):
        wait_for(lambda: (feed.poll().measured or 0) > 195, "a whole range")
        nodes.pop()
        wait_for(lambda: (Kind.SILENT, "b") in feed.poll().faults, "the series to fade out")

    assert feed.measured == pytest.approx(200, rel=0.25)


@pytest.mark.parametrize(("age", "expected"), [(20, 600), (90, 600), (200, None)])
def test_a_reading_is_as_old_as_its_samples(metrics, age, expected):
    feed = Feed(metrics)

    feed.read(*(("watts", {"node": node}, 200, time.time() - age) for node in "abc"))

    assert feed.measured == expected
    assert (feed.excess_to_shed > 0) == (age == 20)
    assert feed.snapshot.measured.budget_unseen_for.max() == pytest.approx(age * (age > 30), abs=5)


@pytest.mark.parametrize(("age", "learnt"), [(5, [2]), (90, [])])
def test_no_pods_use_is_learnt_while_the_store_answers_with_old_samples(metrics, age, learnt):
    power = {"query": "sum(@watts)", "tolerance": 505}
    feed = Feed(metrics, args={"clusterMetrics": {"power": power}, "podUsage": "@cores"})
    feed.run_pod("ns/p", "a", ago=200)
    at = time.time() - age
    of_the_pod = ("cores", {"namespace": "ns", "pod": "p"}, 2, at)

    feed.read(of_the_pod, *(("watts", {"node": node}, 100, at) for node in "abc"))

    state = feed.state
    knowledge = state.estimate(Estimator(state.view), time.monotonic(), state.ledger)().knowledge
    assert [each.cores.apart.mean for each in knowledge.templates if each.cores] == learnt


def test_one_nodes_old_samples_cost_the_site_only_that_node(metrics):
    feed = Feed(metrics).read(("watts", {"node": "c"}, 100, time.time() - 200), watts={"a": 600})

    assert (feed.measured, feed.excess_to_shed, feed.faults) == (700, 95, {(Kind.OLD, "c")})
    assert feed.snapshot.measured.budget_is_silent.tolist() == [[False, False, True]]


def test_a_range_does_not_hide_that_a_supply_has_ended(metrics):
    power = {"query": "sum(@watts)", "toleranceQuery": "min_over_time(@sun[5m])"}
    brisk = {"scrapeInterval": "100ms", "maxAge": "1s", "inFlight": {"window": "1s"}}
    feed = Feed(metrics, args={"clusterMetrics": {"power": power}, **brisk})
    feed.read(("sun", {}, 900), watts=IDLE).read(watts=IDLE)

    wait_for(lambda: feed.poll().snapshot.budgets.is_out[0], "an outage")


@pytest.mark.parametrize("value", [0, -1, OVERFLOW, 65535, -32768, 8479, 1e6])
def test_one_impossible_meter_is_taken_to_draw_what_it_last_did(metrics, value):
    feed = Feed(metrics).read(watts=IDLE)

    feed.read(watts=IDLE | {"c": value})

    assert (feed.measured, feed.excess_to_shed) == (pytest.approx(300), 0)
    assert feed.faults == {(Kind.IMPOSSIBLE, "c")}


@pytest.mark.parametrize("query", ["sum(@watts)", "max(@watts)"])
@pytest.mark.parametrize("value", [0, OVERFLOW, -OVERFLOW, 1e19])
def test_a_site_whose_meters_are_impossible_from_the_first_has_no_value(metrics, query, value):
    feed = Feed(metrics, query).read(watts=dict.fromkeys("abc", value))

    assert (feed.measured, feed.excess_to_shed) == (None, 0)
    assert feed.snapshot.budgets.is_out[0]


def test_a_node_that_is_off_may_read_0(metrics):
    feed = Feed(metrics).read(watts=IDLE)
    feed.set_node("c", ready=False)

    assert (feed.read(watts=IDLE | {"c": 0}).measured, feed.faults) == (200, set())


def test_a_real_breach_of_three_times_the_tolerance_counts(metrics):
    feed = Feed(metrics).read(watts=IDLE).read(watts=dict.fromkeys("abc", 505))

    assert (feed.excess_to_shed, feed.faults) == (1010, set())


def test_only_what_is_measured_is_shed_for(metrics):
    feed = Feed(metrics).read(watts=IDLE)

    assert feed.read(watts={"a": 250, "b": 250}).excess_to_shed == 0
    assert feed.read(watts={"a": 300, "b": 300}).excess_to_shed == 95


def test_a_supply_of_0_is_a_supply_of_0(metrics):
    feed = Feed(metrics, tolerance=None, toleranceQuery="sum(@solar_watts)")

    feed.read(("solar_watts", {}, 0), watts=IDLE)

    assert (feed.excess_to_shed, feed.faults) == (300, set())


@pytest.mark.parametrize(
    "budget",
    [{"tolerance": 900_000}, {"tolerance": None}, {"tolerance": 1000}],
    ids=["written", "queried", "queried, above the written"],
)
def test_a_reading_within_the_tolerance_is_believed_however_few_the_nodes(metrics, budget):
    feed = Feed(metrics, toleranceQuery="@contract_watts", **budget)

    feed.read(("contract_watts", {}, 900_000), ("watts", {"meter": "building"}, 800_000))

    assert (feed.measured, feed.faults) == (800_000, set())


def test_a_meter_may_leap_within_the_queried_tolerance(metrics):
    contract = ("contract_watts", {}, 60_000)
    feed = Feed(metrics, tolerance=None, toleranceQuery="@contract_watts")

    feed.read(contract, watts=IDLE).read(contract, watts=IDLE | {"c": 8000})

    assert (feed.measured, feed.faults) == (8200, set())


@pytest.mark.parametrize("contract", [[], [("contract_watts", {}, OVERFLOW)]])
def test_a_tolerance_that_is_missing_or_impossible_vouches_for_no_reading(metrics, contract):
    feed = Feed(metrics, tolerance=None, toleranceQuery="@contract_watts")

    feed.read(*contract, ("watts", {"meter": "building"}, 800_000))

    assert (feed.measured, feed.excess_to_shed) == (None, 0)


def test_a_supply_that_vanishes_or_overflows_neither_admits_nor_sheds(metrics):
    def sun(*watts):
        return [("solar_watts", {"inverter": str(at)}, each) for at, each in enumerate(watts)]

    feed = Feed(metrics, tolerance=None, toleranceQuery="sum(@solar_watts)")
    feed.read(*sun(200, 200), watts=IDLE)

    for samples in (sun(200), sun(200, OVERFLOW)):
        feed.read(*samples, watts=IDLE)
        assert feed.snapshot.budgets.account.tolerance[0] == pytest.approx(200)
        assert feed.excess_to_shed == 0


def test_a_supply_that_vanishes_does_not_lift_the_written_tolerance(metrics):
    def sun(*watts):
        return [("solar_watts", {"inverter": str(at)}, each) for at, each in enumerate(watts)]

    feed = Feed(metrics, tolerance=250, toleranceQuery="sum(@solar_watts)")
    feed.read(*sun(200, 200), watts=IDLE)

    feed.read(*sun(200), watts=IDLE)

    assert feed.excess_to_shed == pytest.approx(50)


@pytest.mark.parametrize(("name", "values"), [("watts", [-400, 0]), ("grid_import_watts", [0])])
def test_a_net_meter_may_be_negative_or_0(metrics, name, values):
    feed = Feed(metrics, f"sum(@{name})")

    assert [feed.read((name, {}, each)).measured for each in values] == values


@pytest.mark.parametrize(("query", "expected"), [("sum(@watts)", 300), ("sum(@watts) / 2", 300)])
def test_a_meter_that_two_jobs_scrape_counts_once(metrics, query, expected):
    twice = itertools.product("abc", ("one", "another"))
    samples = [("watts", {"instance": f"{node}:9100", "job": job}, 100) for node, job in twice]

    feed = Feed(metrics, query).read(*samples)

    assert (feed.measured, feed.excess_to_shed) == (expected, 0)


def test_a_job_that_adds_labels_of_its_own_is_still_a_double(metrics):
    jobs = [{"job": "one"}, {"job": "another", "app": "exporter"}]
    samples = [("watts", {"instance": f"{n}:9100", **job}, 100) for n in "abc" for job in jobs]

    assert Feed(metrics).read(*samples).measured == 300


def test_nothing_is_shed_for_an_exporters_last_pod_beside_its_next(metrics):
    pods = [{"namespace": "ns", "pod": name, "instance": name} for name in ("last", "next")]

    feed = Feed(metrics).read(*(("watts", {"node": "a", **each}, 300) for each in pods))

    assert (feed.measured, feed.excess_to_shed) == (600, 0)


@pytest.mark.parametrize(
    ("query", "node"), [("sum(@watts)", {"node": "a"}), ("sum(max by (job) (@watts))", {})]
)
def test_two_feeds_that_differ_by_job_are_no_double(metrics, query, node):
    samples = [("watts", {**node, "job": each, "instance": each}, 100) for each in "xy"]

    assert Feed(metrics, query).read(*samples).measured == 200


@pytest.mark.parametrize("query", ["@celsius", "@x", "avg by (node) (@celsius)"])
@pytest.mark.parametrize("limit", [True, False])
def test_a_sensor_far_below_any_temperature_is_no_reading(metrics, query, limit):
    feed = Feed(metrics, args={"metrics": {"heat": metric(query, 30, 80, limit=limit)}})
    degrees = {"a": -263, "b": -25, "c": 70}

    feed.read(*((name, {"node": n}, v) for name in ("celsius", "x") for n, v in degrees.items()))

    assert np.array_equal(feed.snapshot.measured.values, [[np.nan, -25, 70]], equal_nan=True)


def test_a_failed_sensor_spoils_its_nodes_mean_and_an_overflow_sheds_nothing(metrics):
    feed = Feed(metrics, args={"metrics": {"heat": metric("avg by (node) (@celsius)", 30, 80)}})
    sensors = {"a": [90, 90, -127], "b": [OVERFLOW], "c": [95]}

    feed.read(
        *(
            ("celsius", {"node": node, "sensor": str(at)}, value)
            for node, values in sensors.items()
            for at, value in enumerate(values)
        )
    )

    assert np.array_equal(feed.snapshot.measured.values, [[np.nan, np.nan, 95]], equal_nan=True)
    assert feed.excess_to_shed == 15


def test_a_limits_and_a_usage_querys_old_samples_count_as_old(metrics):
    args = {
        "metrics": {"heat": metric("@celsius", 30, 80)},
        "inFlight": {"usage": {"cpu": "@used"}},
    }
    ages = {"a": 1, "b": 90, "c": 200}
    samples = itertools.product([("celsius", 90), ("used", 2)], ages.items())

    feed = Feed(metrics, args=args)
    feed.read(*((name, {"node": n}, v, time.time() - age) for (name, v), (n, age) in samples))

    measured = feed.snapshot.measured
    assert np.array_equal(measured.values, [[90, 90, np.nan]], equal_nan=True)
    assert measured.frozen_for[0, :2] == pytest.approx([0, 90], abs=5)
    assert np.array_equal(measured.cores_used, [2, np.nan, np.nan], equal_nan=True)
    assert feed.excess_to_shed == 10


def test_a_pods_part_that_has_overflowed_is_left_out(metrics):
    parts = [("part", {"namespace": "ns", "pod": p}, v) for p, v in (("ok", 9), ("bad", OVERFLOW))]

    feed = Feed(metrics, podQuery="@part").read(*parts, watts=IDLE)

    assert feed.snapshot.publication.pod_usage.parts == [{"ns/ok": 9}]


@pytest.mark.parametrize("nodes", [3, 300])
def test_it_takes_two_more_queries_whatever_the_number_of_nodes(sandbox, metrics, nodes):
    metrics.set(many_watts={f"n{number}": 100 for number in range(nodes)})
    query = "sum(many_watts) + sum(rate(many_joules[1m]) or 0 * many_watts)"
    asked = []
    with Gateway(sandbox, metrics.url, tls=False) as gateway:
        gateway.intercept = asked.append
        budget = {"power": {"query": query, "tolerance": 505}}
        args = config_of(prometheusURL=gateway.url, clusterMetrics=budget).args

        [result] = Prometheus(args).refresh([query], {}).values()

    assert (len(asked), len(result.witnesses.parts)) == (3, 2 * nodes)


def test_a_witness_that_fails_is_missed_only_if_it_has_ever_answered(sandbox, metrics):
    with Gateway(sandbox, metrics.url, tls=False) as gateway:
        feed = Feed(metrics, url=gateway.url)
        gateway.refuses_text = "timestamp"
        assert feed.read(watts=IDLE).snapshot.measured.budget_is_fresh[0]
        gateway.refuses_text = None
        feed.poll()
        feed.read()

        gateway.refuses_text = "timestamp"

        assert not feed.read(watts=IDLE).snapshot.measured.budget_is_fresh[0]


def cpu_seconds(node, *, busy, waiting=0.0, jobs=("nodes",), iowait=None):
    """Of a node with four cores, as node-exporter has them."""
    now = time.monotonic()
    shares = {"user": busy, "iowait": waiting, "idle": 1 - busy - waiting}
    for job, core, (mode, share) in itertools.product(jobs, "0123", shares.items()):
        labels = {"instance": f"{node}:9100", "job": job, "cpu": core, "mode": mode}
        yield (
            "node_cpu_seconds_total",
            labels,
            iowait if iowait and mode == "iowait" else share * now,
        )


def test_the_default_usage_is_busy_cores_however_they_are_scraped_or_wait(metrics):
    def samples():
        yield from cpu_seconds("plain", busy=0.5)
        yield from cpu_seconds("twice", busy=0.5, jobs=("one", "another"))
        yield from cpu_seconds("on-disks", busy=0.5, waiting=0.4)
        yield from cpu_seconds("backward", busy=0.5, iowait=1e6 - time.monotonic())

    args = config_of(prometheusURL=metrics.url).args
    query = args.in_flight.queries()["cpu"].replace("2m", "2s")

    def cores():
        found = {each.labels["instance"]: each.value for each in Prometheus(args).query(query)}
        return found if found.get("plain:9100", 0) > 1.9 else None

    with metrics.following(samples):
        used = wait_for(cores, "a whole range")

    assert list(used.values()) == pytest.approx([used["plain:9100"]] * 4, rel=0.01)


@pytest.fixture(scope="module")
def unhurried(sandbox):
    """A Prometheus whose scrapes have time for a whole history."""
    metrics = Metrics(sandbox, scrape_interval="1s")
    yield metrics
    metrics.set()
    metrics.monitoring.process.kill()


def half_an_hour_of_load(*, jobs=("nodes",), waiting=0.0, iowait_steps_back=False, scrape=15):
    """Three nodes of two cores whose load changes every few minutes, at 10 W a busy core."""
    rng = np.random.default_rng(0)
    times = time.time() - scrape * np.arange(1800 // scrape)[::-1]
    for node in "abc":
        busy = rng.uniform(0, 0.5, 10).repeat(len(times) // 10) + rng.uniform(0, 0.01, len(times))
        iowait = waiting * rng.uniform(0, 1, 15).repeat(len(times) // 15)
        shares = {"user": busy, "iowait": iowait, "idle": 1 - busy - iowait}
        counters = {mode: 1e5 + scrape * share.cumsum() for mode, share in shares.items()}
        counters["iowait"][::10] -= 20 * iowait_steps_back
        for job, core, mode in itertools.product(jobs, range(2), counters):
            labels = {"instance": f"{node}:9100", "job": job, "cpu": str(core), "mode": mode}
            for value, at in zip(counters[mode].tolist(), times.tolist(), strict=True):
                yield "node_cpu_seconds_total", labels, value, at
        for share, at in zip(busy.tolist(), times.tolist(), strict=True):
            yield "watts", {"node": node}, 100 + 10 * 2 * share, at


@pytest.mark.parametrize(
    "fault",
    [
        {"jobs": ("one", "another")},
        {"waiting": 0.4},
        {"waiting": 0.4, "iowait_steps_back": True},
        {"scrape": 30},
        {"scrape": 60},
    ],
    ids=["two jobs", "disks", "backward", "scraped every 30s", "scraped every minute"],
)
def test_a_core_is_learnt_at_its_true_watts_however_it_is_scraped_or_waits(unhurried, fault):
    budget = {"power": {"query": "sum(@watts)", "tolerance": 505}}
    usage = {"cpu": InFlight().queries()["cpu"].replace("node_cpu", "@node_cpu")}
    feed = Feed(unhurried, args={"clusterMetrics": budget, "inFlight": {"usage": usage}})
    for name in "abc":
        feed.set_node(name, allocatable={"cpu": "2"})
    feed.read(*half_an_hour_of_load(**fault))
    estimator = Estimator(feed.state.view)

    read_history(estimator, feed.state.copy(), time.monotonic())

    report = impact_report(feed.state.view, estimator.knowledge)
    [learnt] = report["clusterMetrics"]["power"].values()
    assert learnt["perRequest"]["cpu"]["likely"] == pytest.approx(10, rel=0.05)
    assert 10 <= learnt["perRequest"]["cpu"]["cautious"] < 13


def test_under_the_charts_query_a_new_node_is_idle(metrics):
    defaults = parse_yaml(
        (ROOT / "deploy/chart/scorer-defaults.yaml").read_text(), "defaults"
    ).value
    query = f'({defaults["metrics"]["cpu"]["query"]}) and {{instance="new:9100"}}'
    query = query.replace(" and ", " and on (instance) ")
    store = Prometheus(config_of(prometheusURL=metrics.url).args)

    with metrics.following(lambda: cpu_seconds("new", busy=0.0)):
        wait_for(lambda: store.query(query), "two scrapes")
        [first] = store.query(query)
        wait_for(lambda: abs(store.query(query)[0].value) < 5, "two even scrapes", timeout=10)

    assert first.value < 50


@pytest.fixture(scope="module")
def victoria_metrics(sandbox):
    program = shutil.which("victoria-metrics")
    if not (program or is_debian()):
        pytest.skip("VictoriaMetrics is taken from the path, or from Debian")
    program = (
        program or unpacked("victoria-metrics", ["victoria-metrics"]) / "usr/bin/victoria-metrics"
    )
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-httpListenAddr={address}", f"-storageDataPath={sandbox.path('victoria')}"]
    process = sandbox.start("victoria", [program, *flags], ready_url=f"http://{address}/health")
    process.wait_ready()
    yield f"http://{address}"
    process.kill()


class Pushed:
    """Samples for a store that is written to, each with a minute of lower values before it."""

    def __init__(self, sandbox, url):
        self._http = sandbox.http
        self.url = url

    def set(self, *samples):
        lines = []
        for name, labels, value, at in samples:
            series = f'{name}{{node="{labels["node"]}"}}'
            lines += [f"{series} {value - ago} {round(1000 * (at - ago))}" for ago in range(60)]
        self._http.request("POST", f"{self.url}/api/v1/import/prometheus", body="\n".join(lines))
        self._http.request("GET", f"{self.url}/internal/force_flush")


@pytest.mark.parametrize("age", [0, 100])
def test_victoria_metrics_gives_its_newest_samples_with_their_true_age(
    sandbox, victoria_metrics, age
):
    feed = Feed(Pushed(sandbox, victoria_metrics))

    feed.read(*(("watts", {"node": node}, 100, time.time() - 1 - age) for node in "abc"))
    wait_for(lambda: feed.poll().measured or feed.faults, "the samples to be searchable")

    [result] = [each for each in feed.results.values() if each.good]
    ages = [result.witnesses.evaluated_at - each.value for each in result.witnesses.stamps]
    assert (result.good[0].value, len(result.witnesses.parts)) == (300, 3)
    assert ages == pytest.approx([age] * 3, abs=15)


def test_a_query_in_a_dialect_still_runs(sandbox, victoria_metrics):
    feed = Feed(Pushed(sandbox, victoria_metrics), "sum(@watts) default 0")

    feed.read(("watts", {"node": "a"}, 100, time.time() - 1))

    wait_for(lambda: feed.poll().measured == 100, "the sum")
