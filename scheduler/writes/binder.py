"""Carrying out what the cycle has decided for a pod, off the engine's thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kube.client import NO_REPLY, ApiError, Client
from runtime.logs import logger
from scheduler import metrics
from scheduler.cache.pods import Pod
from scheduler.commands import Bind, BindVolumes, PodWrite, Preempt, Release
from scheduler.writes.binding import WriteError, bind_volumes, settle, write_of
from scheduler.writes.preempting import preempt
from scheduler.writes.reporting import Reporter
from scheduler.writes.waves import Waves

_log = logger("scheduler")

_THREADS = 8


class Binder:
    def __init__(
        self,
        client: Client,
        reporter: Reporter,
        *,
        is_pending: Callable[[Pod], bool],
        on_written: Callable[[Pod, str | None], None],
        may_act: Callable[[], bool],
    ) -> None:
        """`on_written` follows each write that is still wanted, with its failure if it has one."""
        self._client = client
        self._reporter = reporter
        self._is_pending = is_pending
        self._on_written = on_written
        self._may_act = may_act
        self._bindings = Waves(self._bind_all, threads=_THREADS)
        self._errands = ThreadPoolExecutor(_THREADS, "binder")
        """For what takes several requests in turn."""

    def write(self, command: PodWrite) -> None:
        pod = command.pod
        match command:
            case Bind() | Release():
                self._bindings.put(command)
            case BindVolumes():
                metrics.PLACED.inc()
                _log.info("volumes requested", pod=pod.key, **command.decision.summary)
                self._errands.submit(self._run, pod, partial(self._bind_volumes, command))
            case Preempt():
                metrics.ATTEMPTS.labels("preempting").inc()
                victims = [each.key for each in command.victims if not each.is_preempted]
                _log.info("preempting", pod=pod.key, node=command.node, victims=victims)
                self._errands.submit(self._run, pod, partial(self._preempt, command))

    def close(self) -> None:
        """Returns once no write is under way."""
        self._bindings.close(wait=True)
        self._errands.shutdown(cancel_futures=True)

    def _bind_all(self, wave: list[Bind | Release]) -> None:
        metrics.PLACED.inc(len(wave))
        unanswered = dict(enumerate(each for each in wave if self._is_wanted(each.pod)))
        try:
            for each in wave:
                _log_placement(each)
            writes = [write_of(each) for each in unanswered.values()]
            for position, failure in self._client.write_all(writes):
                self._on_reply(unanswered.pop(position), failure)
        except Exception as error:  # Some may have been sent, so none gives up its room yet.
            _log.exception("cannot bind pods")
            for each in unanswered.values():
                self._on_reply(each, ApiError(NO_REPLY, type(error).__name__))

    def _on_reply(self, command: Bind | Release, failure: ApiError | None) -> None:
        finish = partial(self._finish_bind, command, failure)
        if failure:
            self._errands.submit(self._run, command.pod, finish)
        else:
            self._run(command.pod, finish)

    def _finish_bind(self, command: Bind | Release, failure: ApiError | None) -> None:
        if failure and not settle(self._client, command, failure, may_act=self._may_act):
            return
        if isinstance(command, Release):
            metrics.RELEASES.inc()
        else:
            metrics.BINDS.inc()
            self._reporter.scheduled(command.pod, command.node, command.warnings)

    def _bind_volumes(self, command: BindVolumes) -> None:
        if self._is_wanted(command.pod):
            bind_volumes(self._client, command.plan)

    def _preempt(self, command: Preempt) -> None:
        is_wanted = partial(self._is_wanted, command.pod)
        if is_wanted():
            for victim in preempt(self._client, command, is_wanted):
                metrics.VICTIMS.inc()
                self._reporter.preempted(victim, command.pod)

    def _is_wanted(self, pod: Pod) -> bool:
        return self._is_pending(pod) and self._may_act()

    def _run(self, pod: Pod, write: Callable[[], None]) -> None:
        failure = None
        try:
            write()
        except WriteError as error:
            failure = str(error)
        except Exception as error:
            _log.exception("cannot bind a pod", pod=pod.key)
            failure = f"Berth failed to bind this pod ({type(error).__name__}); see its log."
        self._on_written(pod, failure)


def _log_placement(command: Bind | Release) -> None:
    if isinstance(command, Bind):
        _log.info("placed", pod=command.pod.key, **command.decision.summary)
    else:
        _log.info("released", pod=command.pod.key, node=command.released and command.released.node)
