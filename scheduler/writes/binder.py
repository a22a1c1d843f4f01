"""Carrying out the engine's decisions, off its thread."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kube.client import ApiError, Client
from runtime.logs import logger
from scheduler import metrics
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.writes.binding import Binding, WriteError, bind_volumes, settle
from scheduler.writes.preempting import preempt
from scheduler.writes.reporting import Reporter
from scheduler.writes.waves import Waves

_log = logger("scheduler")


class Binder:
    def __init__(
        self,
        client: Client,
        reporter: Reporter,
        *,
        on_written: Callable[[QueuedPod, str | None], None],
        may_act: Callable[[], bool],
    ) -> None:
        """`on_written` follows each write that is still wanted, with its failure if it has one."""
        self._client, self._reporter = client, reporter
        self._on_written, self._may_act = on_written, may_act
        self._bindings = Waves(self._bind_all, threads=8)
        self._errands = ThreadPoolExecutor(8, "binder")
        """For what takes several requests in turn."""

    def write(self, queued: QueuedPod, decision: str) -> None:
        """The entry keeps its state until the write ends, unless the pod goes."""
        if queued.state is State.BINDING and queued.node:
            self._bindings.put((queued, Binding(queued.pod, queued.node, decision)))
        else:
            self._errands.submit(
                self._run, queued, partial(self._prepare, queued, copy.copy(queued))
            )

    def close(self) -> None:
        """Returns once no write is under way."""
        self._bindings.close(wait=True)
        self._errands.shutdown(cancel_futures=True)

    def _bind_all(self, wave: list[tuple[QueuedPod, Binding]]) -> None:
        unanswered = dict(enumerate(each for each in wave if self._is_wanted(each[0])))
        try:
            writes = [binding.write for _, binding in unanswered.values()]
            for at, failure in self._client.write_all(writes):
                self._on_reply(*unanswered.pop(at), failure)
        except Exception as error:  # Some may have been sent, so none gives up its room yet.
            _log.exception("cannot bind pods")
            for each in unanswered.values():
                self._on_reply(*each, ApiError(0, type(error).__name__))

    def _on_reply(self, queued: QueuedPod, binding: Binding, failure: ApiError | None) -> None:
        finish = partial(self._finish_bind, queued, binding, failure)
        if failure:
            self._errands.submit(self._run, queued, finish)
        else:
            self._run(queued, finish)

    def _finish_bind(self, queued: QueuedPod, binding: Binding, failure: ApiError | None) -> None:
        if not failure or settle(self._client, binding, failure, may_act=self._may_act):
            metrics.BINDS.inc()
            self._reporter.scheduled(binding.pod, binding.node, queued.warnings)

    def _prepare(self, queued: QueuedPod, decided: QueuedPod) -> None:
        """What must come before a pod's Binding."""
        is_wanted, pod = partial(self._is_wanted, queued), decided.pod
        if decided.state is State.PREEMPTING and decided.node and is_wanted():
            for victim in preempt(self._client, pod, decided.node, decided.victims, is_wanted):
                metrics.VICTIMS.inc()
                self._reporter.preempted(victim, pod)
        elif is_wanted():
            bind_volumes(self._client, decided.plan)

    def _is_wanted(self, queued: QueuedPod) -> bool:
        return queued.state is not State.GONE and self._may_act()

    def _run(self, queued: QueuedPod, write: Callable[[], None]) -> None:
        failure = None
        try:
            write()
        except WriteError as error:
            failure = str(error)
        except Exception as error:
            _log.exception("cannot bind a pod", pod=queued.pod.key)
            failure = f"Berth failed to bind this pod ({type(error).__name__}); see its log."
        self._on_written(queued, failure)
