"""One term as leader: watches feed an inbox, and a single thread decides and starts the writes."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from kube.client import Client
from kube.watch import NOT_ENDED, Watch
from runtime.logs import logger
from scheduler import metrics
from scheduler.assumed import Reservation
from scheduler.cache.pods import PendingPod, parse_pod
from scheduler.cache.sources import PODS, SOURCES
from scheduler.engine import Engine
from scheduler.placing import Wake
from scheduler.scorer_client import ScorerClient, ScorerUnavailableError
from scheduler.writes.binding import NotBoundError, bind, bind_volumes
from scheduler.writes.reporting import Reporter
from scoring.model.board import Board

_log = logger("scheduler")

_BIND_CONNECTIONS = 8
# Decisions made far ahead of their binds would be stale, and would bypass newer, urgent pods.
_MOST_WRITES_OPEN = 64
_LONGEST_BATCH_SECONDS = 0.1
_POLL_SECONDS = 0.5
# As in kube-scheduler, no pod stays parked for longer, whatever has or has not changed.
_SWEEP_SECONDS = 300.0


class Loop:
    def __init__(
        self,
        client: Client,
        scorer: ScorerClient,
        *,
        scheduler_name: str,
        identity: str,
        is_leader: Callable[[], bool],
    ) -> None:
        self._client = client
        self._scorer = scorer
        self._is_leader = is_leader
        self._is_stopping = False
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._reporter = Reporter(
            client, scheduler_name=scheduler_name, identity=identity, may_act=self._may_act
        )
        self._engine = Engine(self._reporter, carry_out=self._start_writes)
        self._writers = ThreadPoolExecutor(_BIND_CONNECTIONS, "binder")
        self._writes_open = 0
        self._next_poll = 0.0
        self._next_sweep = time.monotonic() + _SWEEP_SECONDS
        self._is_scorer_up = True
        self._thread = threading.Thread(target=self._run, name="loop", daemon=True)
        self.last_turn = time.monotonic()
        pods = Watch(
            client,
            PODS,
            parse=partial(parse_pod, scheduler_name=scheduler_name),
            on_change=partial(self._post, self._engine.on_pod),
            query=NOT_ENDED,
        )
        self._watches: list[Watch[Any]] = [pods]
        for source in SOURCES:
            on_change = partial(self._post, self._engine.on_object, source)
            self._watches.append(
                Watch(client, source.path, parse=source.parse, on_change=on_change)
            )

    def start(self) -> None:
        for watch in self._watches:
            watch.start()
        self._thread.start()

    def stop(self) -> None:
        """Returns once no bind of this term is under way."""
        self._is_stopping = True
        self._post(lambda: None)
        for watch in self._watches:
            watch.stop()
        self._thread.join(timeout=5)
        self._writers.shutdown(cancel_futures=True)
        self._reporter.close()
        metrics.PENDING.clear()

    @property
    def has_ended(self) -> bool:
        """Final. After any lapse of the Lease another leader may have acted."""
        if not self._is_leader():
            self._is_stopping = True
        return self._is_stopping

    def _may_act(self) -> bool:
        return not self.has_ended

    def _post(self, handler: Callable[..., object], *arguments: object) -> None:
        self._inbox.put(partial(handler, *arguments))

    def _run(self) -> None:
        wait = 0.0
        while self._may_act():
            try:
                wait = self._turn(wait)
                self.last_turn = time.monotonic()
            except Exception:
                _log.exception("the loop failed, and goes on")
                wait = 0.01

    def _turn(self, wait: float) -> float:
        """Returns how long the next turn may wait for news."""
        with contextlib.suppress(queue.Empty):
            self._inbox.get(timeout=wait)()
        # Checked first, so that everything a watch had listed by then is in the inbox.
        is_current = all(watch.is_current for watch in self._watches)
        for _ in range(self._inbox.qsize()):
            self._inbox.get_nowait()()
        if not is_current:
            return 0.05
        engine, now = self._engine, time.monotonic()
        engine.queue.promote_due(now)
        if now >= self._next_poll:
            self._poll(now)
        if engine.queue.has_ready and self._writes_open <= _MOST_WRITES_OPEN // 2:
            self._place_batch()
            return 0.0
        due = min(self._next_poll, engine.queue.next_due or self._next_poll)
        return max(due - time.monotonic(), 0.0)

    def _poll(self, now: float) -> None:
        engine = self._engine
        self._next_poll = now + _POLL_SECONDS
        engine.finish_volume_waits(now)
        engine.publish_gauges()
        if now >= self._next_sweep:
            self._next_sweep = now + _SWEEP_SECONDS
            engine.queue.wake(Wake.CLUSTER)
        is_awaited = any(map(engine.queue.is_awaited, (Wake.METRICS, Wake.HOLD_LIFTED)))
        has_news = engine.reservations.claims or engine.reservations.have_claims_changed
        if (is_awaited or has_news or not self._is_scorer_up) and (board := self._fetch_board()):
            engine.on_board(board)
            self._poll_at_cooldown_end(board)

    def _place_batch(self) -> None:
        board = self._fetch_board()
        deadline = time.monotonic() + _LONGEST_BATCH_SECONDS
        while self._writes_open < _MOST_WRITES_OPEN and time.monotonic() < deadline:
            if (entry := self._engine.queue.pop()) is None:
                break
            self._engine.attempt(entry, board)
        if board:
            self._poll_at_cooldown_end(board)

    def _poll_at_cooldown_end(self, board: Board) -> None:
        if left := board.readings.cooldown_left:
            self._next_poll = min(self._next_poll, time.monotonic() + max(left, 0.005))

    def _fetch_board(self) -> Board | None:
        reservations = self._engine.reservations
        try:
            board, settled = self._scorer.fetch_board(reservations.claims)
        except ScorerUnavailableError as error:
            if self._is_scorer_up:
                _log.warning("the scorer is not answering", url=self._scorer.url, error=str(error))
            board = None
        else:
            reservations.settle(settled)
        self._is_scorer_up = board is not None
        metrics.SCORER_UP.set(self._is_scorer_up)
        return board

    def _start_writes(self, reservation: Reservation, decision: str) -> None:
        self._writes_open += 1
        self._writers.submit(self._write, reservation, reservation.entry.pod, decision)

    def _write(self, reservation: Reservation, pod: PendingPod, decision: str) -> None:
        """Runs on a binder's thread."""
        failure = None
        try:
            if reservation.plan and self._may_act():
                bind_volumes(self._client, reservation.plan)
            elif bind(self._client, pod, reservation.node, decision, may_act=self._may_act):
                metrics.BINDS.inc()
                self._reporter.scheduled(pod, reservation.node)
        except NotBoundError as error:
            failure = str(error)
        except Exception as error:
            _log.exception("cannot bind a pod", pod=pod.key)
            failure = f"Berth failed to bind this pod ({type(error).__name__}); see its log."
        self._post(self._on_written, reservation, failure)

    def _on_written(self, reservation: Reservation, failure: str | None) -> None:
        self._writes_open -= 1
        if failure:
            self._engine.on_failure(reservation, failure)
        else:
            reservation.is_plan_written = True
