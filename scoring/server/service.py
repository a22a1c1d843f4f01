"""The running scorer: watches and pollers keep its state current, and requests only read it."""

import contextlib
import threading
import time
from pathlib import Path

from kube.client import ApiError, Client
from kube.objects import Json, is_subdomain, key_of
from kube.watch import BOUND, Watch
from runtime.clocks import time_of_day
from runtime.logs import is_verbose, logger
from scoring.learning.report import habits_report, impact_report
from scoring.metrics.curtailing import next_curtailments
from scoring.metrics.poller import Poller
from scoring.model.fleet import Node
from scoring.model.ledger import Ledger, NamespaceLabels
from scoring.model.pod_info import PodInfo, Success, parse_with_successes
from scoring.model.publication import Publication
from scoring.model.refusals import ScorerNotReady
from scoring.model.snapshot import Snapshot
from scoring.ranking.report import units_of
from scoring.server.access import NAMES_WITHHELD, Access
from scoring.server.leader import LeadersAccounts
from scoring.server.learning import Learning
from scoring.server.reloading import Reloader
from scoring.server.standing import standing
from scoring.server.state import State
from scoring.server.status import StatusKeeper

_log = logger("scorer")

_CONFIG_POLL_SECONDS = 0.5
# Prometheus' errors can quote series, with the pods that they name.
_ERROR_WITHHELD = "a query fails; the scorer's log says why"


class Scorer:
    def __init__(
        self, client: Client, config_path: Path, config_text: str, *, scheduler_name: str
    ) -> None:
        self.client = client
        self.access = Access(client)
        self.status = StatusKeeper(client, scheduler_name)
        self.leader = LeadersAccounts(client.now)
        self._lock = threading.RLock()
        """Held for every use of the state and the ledger."""
        self._config = Reloader(config_path, config_text, lock=self._lock, on_applied=self._apply)
        self._ledger = Ledger(scheduler_name)
        self._state = State(self._config.poller.config, self._ledger, time_of_day)
        self._learning = Learning(self._state, self._ledger, self._lock)
        self._watches = (
            Watch(client, "/api/v1/nodes", Node.parse, self._on_node),
            Watch(client, "/api/v1/pods", parse_with_successes, self._on_pod, BOUND),
        )
        self._stopped = threading.Event()
        self._has_polled = False
        self._is_cooling_down = False

    @property
    def config_is_current(self) -> bool:
        return not self._config.is_rejected

    def start(self) -> None:
        self._config.start()
        for watch in self._watches:
            watch.start()
        threading.Thread(target=self._keep_house, name="config", daemon=True).start()
        threading.Thread(target=self._learn, name="learning", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._config.stop()
        for watch in self._watches:
            watch.stop()

    def starting(self) -> str | None:
        if not all(watch.synced.is_set() for watch in self._watches):
            return "nodes and pods are not listed yet"
        if not self._has_polled:
            poller = self._config.poller
            self._has_polled = poller.untried.isdisjoint(poller.config.args.queries())
        return None if self._has_polled else "Prometheus is not queried yet"

    def not_ready(self) -> str | None:
        is_current = all(watch.is_current for watch in self._watches)
        return self.starting() or (None if is_current else "the scorer has lost the API server")

    def publication(self) -> Publication:
        with self._lock:
            return self._state.publication(time.monotonic())

    def snapshot(self, asking: PodInfo | None = None) -> Snapshot:
        namespace_labels = self._labels_of_its_namespace(asking) if asking else {}
        with self._lock:
            self._ledger.namespace_labels = namespace_labels
            now = time.monotonic()
            publication = self._state.publication(now)
            snapshot = self.leader.snapshot(publication, self._ledger, now, asking)
        # Binds that the ledger has missed must not open a budget.
        why = self.not_ready()
        if why and not snapshot.outage:
            snapshot.outage = ScorerNotReady(why)
        return snapshot

    def _labels_of_its_namespace(self, pod: PodInfo) -> NamespaceLabels:
        name = pod.key.partition("/")[0]
        budgets = self._state.config.args.cluster_metrics.values()
        if is_subdomain(name) and any(each.namespace_selector.requirements for each in budgets):
            with contextlib.suppress(ApiError):
                query = {"fieldSelector": f"metadata.name={name}"}
                found = self.client.items("/api/v1/namespaces", query)
                return {key_of(each): each["metadata"].get("labels") or {} for each in found}
        return {}

    def standing(self, *, with_names: bool) -> Json:
        found = standing(self.snapshot(), with_names=with_names)
        return {
            **found,
            "faults": self.faults(with_names=with_names),
            "throttled": self._throttled(with_names=with_names),
            "curtailments": next_curtailments(self._state.config.args, time.time()),
            "leader": self.leader.source(),
            "configIsCurrent": self.config_is_current,
        }

    def closed_nodes(self) -> dict[str, str]:
        with self._lock:
            nodes = self._state.view.fleet.nodes
        return {node.name: why for node in nodes if (why := node.why_closed)}

    def faults(self, *, with_names: bool) -> list[Json]:
        with self._lock:
            faults = self._state.measurer.faults()
        return [
            fault.report(name, time.monotonic(), with_names=with_names) for name, fault in faults
        ]

    def impact(self, *, with_names: bool) -> Json:
        with self._lock:
            view = self._state.view
            knowledge = self._state.learnt.knowledge
        history = self._learning.history
        report = {
            "history": history.text,
            "units": units_of(view.criteria, view.budgets),
            **impact_report(view, knowledge),
        }
        if not with_names:
            text = f"not read, since {_ERROR_WITHHELD}" if history.has_failed else history.text
            return report | {
                "history": text,
                "workloads": {},
                "habits": [],
                "withheld": NAMES_WITHHELD,
            }
        return report | {"habits": habits_report(self.publication())}

    def freshness(self, *, with_names: bool) -> list[Json]:
        """For each metric, the age of its values and its error. Its worst query counts."""
        with self._lock:
            queries = self._state.config.args.named_queries()
            results = [(name, self._state.result(query)) for name, query in queries]
        results.sort(key=lambda pair: (pair[1].error is not None, -pair[1].fetched_at))
        worst = dict(results)
        return [
            {
                "metric": name,
                "ageSeconds": time.monotonic() - each.fetched_at,
                "error": each.error if with_names or not each.error else _ERROR_WITHHELD,
            }
            for name, each in sorted(worst.items())
        ]

    def _throttled(self, *, with_names: bool) -> list[Json]:
        """The slowest comes first."""
        with self._lock:
            pods = self._ledger.throttled()
        return [
            {
                "pod": pod.key if with_names else None,
                "uid": pod.uid,
                "node": pod.node,
                "pace": pod.pace,
            }
            for pod in sorted(pods, key=lambda each: (each.pace, each.key))
        ]

    def _on_node(self, name: str, node: Node | None) -> None:
        with self._lock:
            self._state.set_node(name, node)

    def _on_pod(self, key: str, pod: PodInfo | Success | None) -> None:
        with self._lock:
            if isinstance(pod, Success):
                self._ledger.set_succeeded(key, pod.uid, time.monotonic())
            else:
                self._ledger.set(key, pod, time.monotonic(), self.client.clock_offset)
        self._log_cooldown()

    def _apply(self, poller: Poller) -> None:
        args = poller.config.args
        self._state.set_results(poller.config, poller.results)
        view = self._state.view
        for row, (name, budget) in enumerate(args.cluster_metrics.items()):
            if view.fleet.nodes and not view.budgets.covers(row).any():
                remedy = "Check its nodeSelector and topologyKey."
                _log.warning("a budget covers no node", budget=name, remedy=remedy)
            if not args.holds_without(budget):
                remedy = "Set onOutage: hold on it to make pods wait instead."
                _log.warning(
                    "a budget holds nobody while it has no value", budget=name, remedy=remedy
                )

    def _learn(self) -> None:
        def is_ready() -> bool:
            return not (self.starting() or self._config.poller.untried)

        self._learning.run(is_ready, self._stopped)

    def _keep_house(self) -> None:
        while not self._stopped.wait(_CONFIG_POLL_SECONDS):
            try:
                self._log_cooldown()
                self._config.read_file()
                self._note_budgets()
            except Exception:
                _log.exception("housekeeping failed")

    def _note_budgets(self) -> None:
        now = time.monotonic()
        last_hour = self.status.last_hour
        has_budgets = bool(self._state.config.args.cluster_metrics)
        if has_budgets and now >= last_hour.due and not self.starting():
            last_hour.note(self.snapshot(), now)

    def _log_cooldown(self) -> None:
        if not is_verbose(_log) or self.starting():
            return
        with self._lock:
            left = self._ledger.cooldown_left(self._state.view.criteria.cooldown, time.monotonic())
            if self._is_cooling_down != (left > 0):
                self._is_cooling_down = left > 0
                _log.debug(f"cooldown {'started' if left else 'ended'}", seconds_left=left)
