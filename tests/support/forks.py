"""Berth's real commands, each forked from a process that has done their imports.

Those are most of a short command's time, and of a server's start. The tests of the chart and of the
demo start every server from nothing.
"""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from berth.cli import main
from berth.sandbox.processes import execute, wait_for

# None of these may register a metric, which each server would then export.
_PRELOADED = (
    *(f"berth.commands.{name}" for name in ("check", "explain", "init", "mutate", "scorer")),
    "kube.kubeconfig",
    "runtime.serving",
    "runtime.web",
    "scheduler.engine",
    "scoring.server.state",
)
# The webhook must choose its kind of metrics before it imports their library.
_FORKED_SERVERS = [[sys.executable, "-m", "berth", name] for name in ("scheduler", "scorer")]

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "__main__", *_PRELOADED])


def run_berth(arguments, streams, env):
    """In a fork. `streams` are the paths of its stdin, stdout and stderr."""
    names = ("stdin", "stdout", "stderr")
    for number, (name, path, mode) in enumerate(zip(names, streams, "raa", strict=True)):
        stream = path.open(mode, buffering=1)
        os.dup2(stream.fileno(), number)
        setattr(sys, name, stream)
    faulthandler.enable()
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:] = arguments
    main()


def fork_or_execute(process):
    """A sandbox's `launch`."""
    command = list(map(str, process.command))
    if command[:4] not in _FORKED_SERVERS:
        return execute(process)
    return _ForkedServer(command[3:], process.log, dict(process.env))


def _serve(arguments, log, env):
    os.setsid()
    threading.Thread(target=_die_with_the_tests, daemon=True).start()
    os.chdir(log.parent)
    run_berth(arguments, [Path(os.devnull), log, log], env)


def _die_with_the_tests():
    """Its parent is the fork server, which lives as long as any fork does."""
    multiprocessing.parent_process().join()
    os.killpg(0, signal.SIGKILL)


class _ForkedServer:
    """As much of a `Popen` as the sandbox uses."""

    def __init__(self, arguments, log, env):
        log.touch()
        self._fork = FORKS.Process(target=_serve, args=(arguments, log, env))
        self._fork.start()
        self.pid = self._fork.pid
        wait_for(self._leads_its_group, "the fork", pause=0.005)

    @property
    def returncode(self):
        return self._fork.exitcode

    def poll(self):
        return self.returncode

    def terminate(self):
        if self.returncode is None:
            os.kill(self.pid, signal.SIGTERM)

    def wait(self, timeout=None):
        self._fork.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("berth", timeout)
        return self.returncode

    def _leads_its_group(self):
        with contextlib.suppress(ProcessLookupError):
            return os.getpgid(self.pid) == self.pid
        return True
