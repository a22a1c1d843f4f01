"""Child processes that never outlive their parent, and waiting for conditions."""

import contextlib
import ctypes
import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from berth.sandbox.tools import SandboxError

T = TypeVar("T")

HOST = "127.0.0.1"

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)
# The death signal is tied to the thread that forks, so one lasting thread starts every child.
_spawner = ThreadPoolExecutor(1, "spawner")
# Below the range that the kernel hands to outgoing connections.
_PORTS = range(12000, 32000)
_port_claims: list[socket.socket] = []


def wait_for(
    check: Callable[[], T | None], what: str, *, timeout: float = 60.0, pause: float = 0.05
) -> T:
    """Return the first truthy result of `check`."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {timeout:g}s of waiting for {what}.")
        time.sleep(pause)
    return result


def free_port() -> int:
    """A TCP port that no sandbox on this machine is given again while this process lives.

    It is unused while its server starts or restarts, so its UDP twin is held as a claim.
    """
    claim = socket.socket(type=socket.SOCK_DGRAM)
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with contextlib.suppress(OSError), socket.create_server((HOST, port)):
            claim.bind((HOST, port))
            _port_claims.append(claim)
            return port


def execute(process: "Process") -> subprocess.Popen[bytes]:
    with process.log.open("ab") as log:
        return subprocess.Popen(
            list(map(str, process.command)),
            env=process.env,
            cwd=process.log.parent,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=_die_with_the_parent,
        )


def _die_with_the_parent() -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


Launch = Callable[["Process"], subprocess.Popen[bytes]]


@dataclass
class Process:
    name: str
    command: Sequence[object]
    log: Path
    env: Mapping[str, str]
    is_ready: Callable[[], bool]
    launch: Launch = execute
    _child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child is not None, "the process was never started"
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    def start(self) -> None:
        self._child = _spawner.submit(self.launch, self).result()

    def wait_ready(self) -> None:
        def check() -> bool:
            if self.exit_code is not None:
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-15:])
                raise SandboxError(f"{self.name} exited with code {self.exit_code}:\n{tail}")
            return self.is_ready()

        wait_for(check, f"{self.name} to be ready")

    def restart(self) -> None:
        self.kill()
        self.start()
        self.wait_ready()

    def terminate(self) -> int:
        """Ask it to stop, as Kubernetes would, and return its exit code."""
        assert self._child is not None, "the process was never started"
        self._child.terminate()
        return self._child.wait(timeout=60)

    def send_to_group(self, signal_number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal_number)

    def kill(self) -> None:
        # Once it has been reaped, its number may belong to something else.
        if self._child and self._child.returncode is None:
            self.send_to_group(signal.SIGKILL)
            self._child.wait()
