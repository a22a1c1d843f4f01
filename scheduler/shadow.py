"""`--shadow`: each pod that another scheduler binds is judged as if Berth had had it just then.

The pod goes through a real cycle, alone. Its commands are compared with what happened, and dropped.
"""

import math
import time
from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from kube.client import Client
from kube.objects import Json
from kube.watch import Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.accounting.accounts import Accounts
from scheduler.cache.pods import Pod, parse_pod
from scheduler.commands import Bind, BindVolumes, Command
from scheduler.engine import TICK_SECONDS, Engine
from scheduler.following import Follower
from scheduler.metrics import ShadowOutcome
from scheduler.placement.admission import Admission, admit_pod
from scheduler.placement.choosing import choose
from scheduler.queue.queued_pod import QueuedPod
from scheduler.queue.waits import PAUSED, Wait
from scheduler.scorer_client import ScorerClient
from scoring.model.arrays import any_row
from scoring.model.obstacles import budget_refusal
from scoring.model.publication import Publication
from scoring.model.refusals import NoNode
from scoring.model.snapshot import Snapshot
from scoring.model.wording import words_for_budget, words_for_readings

_log = logger("shadow")

# Totals this close are a tie.
_TIE = 1e-6
_IDLE_SECONDS = 1.0
# No pod can name this, so no other scheduler's bind starts the cooldown.
_NO_SCHEDULER = "(shadow)"


class Verdict(NamedTuple):
    outcome: ShadowOutcome
    detail: str = ""


class Shadow(Follower):
    def __init__(
        self, client: Client, scorer: ScorerClient, *, is_leader: Callable[[], bool]
    ) -> None:
        super().__init__(client, is_leader)
        self._scorer = scorer
        self._engine = Engine(_NO_SCHEDULER, time.monotonic)
        self._pending: dict[str, Pod] = {}
        """Kept from the engine until their own scheduler binds them."""
        self._publication: Publication | None = None
        self._fetched_at = -math.inf
        self._has_listed = False
        self._follow(self._engine.cluster, _parse, self._on_pod)

    def _turn(self, seen: Set[Watch[Any]]) -> float:
        if not self._has_listed:
            _log.info("shadowing")
        self._has_listed = True
        self._engine.catch_up()
        return _IDLE_SECONDS

    def _on_pod(self, key: str, pod: Pod | None, clock_offset: float) -> None:
        pending = self._pending.pop(key, None)
        if pod and pod.node is None:
            self._pending[key] = pod
            pod = None
        try:
            if pending and pod and pod.node and pod.uid == pending.uid and self._has_listed:
                self._count(pending, pod.node, clock_offset)
        finally:
            self._engine.pods.on_pod(key, pod, clock_offset)

    def _count(self, pod: Pod, node: str, clock_offset: float) -> None:
        if time.monotonic() - self._fetched_at > TICK_SECONDS:
            self._publication = self._scorer.fetch()
            self._fetched_at = time.monotonic()
        publication = self._publication
        if publication is None or node not in publication.criteria.columns or pod.is_daemon:
            return

        engine = self._engine
        # The other scheduler's nomination must not sway Berth's choice, and the pod is alone here.
        alone = structs.replace(pod, nominated_node=None, gang=None)
        engine.pods.on_pod(pod.key, alone, clock_offset)
        engine.catch_up()
        commands = list(engine.schedule(publication))
        if verdict := judge(engine, publication, engine.pods.pending[pod.key], commands, node):
            metrics.SHADOW.labels(verdict.outcome).inc()
            tell = _log.debug if verdict.outcome is ShadowOutcome.AGREED else _log.info
            tell("shadow decision", pod=pod.key, node=node, **verdict._asdict())


def judge(
    engine: Engine, publication: Publication, queued: QueuedPod, commands: list[Command], node: str
) -> Verdict | None:
    """`node` is where the pod really went. None for a pod that was not tried, as when gated."""
    chosen = [each.node for each in commands if isinstance(each, Bind | BindVolumes)]
    if chosen == [node]:
        return Verdict(ShadowOutcome.AGREED)
    if not chosen:
        return _of_wait(queued.wait) if queued.wait else None

    # To say how far apart the two nodes are, Berth's choice is taken back and weighed again.
    engine.pods.enqueue(queued)
    accounts = Accounts(Snapshot(publication, engine.pods.ledger, time.monotonic()), set())
    admission = admit_pod(queued, engine.cluster, accounts)
    if isinstance(admission, Wait):
        return _of_wait(admission)
    choice = choose(admission, engine.cluster)
    column = publication.criteria.columns[node]
    instead = f"Berth would have chosen {choice.node}."
    if choice.totals[column] >= choice.totals[choice.column] - _TIE:
        return Verdict(ShadowOutcome.AGREED)
    if np.isfinite(choice.totals[column]):
        return Verdict(ShadowOutcome.OTHERWISE, instead)
    why = _refusal_of(admission, engine.cluster.nodes.slot_of(node), column)
    return Verdict(ShadowOutcome.REFUSED, f"{why}. {instead}")


def _of_wait(wait: Wait) -> Verdict:
    if isinstance(wait.refusal, NoNode):  # Advice on switching preemption on is no use here.
        wait = replace(wait, refusal=replace(wait.refusal, preemption=None))
    outcome = ShadowOutcome.WAITED if wait.condition.reason == PAUSED else ShadowOutcome.REFUSED
    return Verdict(outcome, wait.condition.message)


def _refusal_of(admission: Admission, slot: int, column: int) -> str:
    """Why one node did not admit the pod."""
    for refusal in admission.fit.refusals:
        if refusal.nodes[slot]:
            return refusal.reason
    snapshot = admission.accounts.snapshot
    cost = admission.projection.cost
    if readings := admission.projection.readings_of(column):
        return words_for_readings(readings)
    refused = snapshot.budgets.refuses(cost)
    if not any_row(refused)[column]:
        return "the node is not known yet"
    node = np.arange(len(snapshot.criteria.nodes)) == column
    return words_for_budget(budget_refusal(snapshot, cost, int(refused[:, column].argmax()), node))


def _parse(pod: Json) -> Pod | None:
    """Every pod without a node counts as Berth's here, and none with one."""
    spec = pod["spec"]
    return parse_pod(pod, _NO_SCHEDULER if spec.get("nodeName") else spec.get("schedulerName"))
