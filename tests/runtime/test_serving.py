"""A small app under the real server, with its time limits shortened."""

import contextlib
import select
import socket
import subprocess
import sys

import pytest

from berth.sandbox.processes import HOST, free_port

MIB = 2**20
APP = f"""
import sys
from runtime import bridge, serving, web
serving.KEEP_ALIVE_SECONDS, bridge.BODY_SECONDS = 2, float(sys.argv[2])
app = web.create_app("app", not_ready=lambda: None, max_body_bytes={8 * MIB})
serving.serve(lambda: serving.Service(app, lambda: None), ("{HOST}", int(sys.argv[1])))
"""
HEAD = b"POST /healthz HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def connect(sandbox, request):
    port = free_port()
    command = [sys.executable, "-c", APP, port, request.param]
    server = sandbox.start("app", command, ready_url=f"http://{HOST}:{port}/readyz")
    server.wait_ready()
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(socket.create_connection((HOST, port), timeout=20))
    server.kill()


@pytest.mark.parametrize("connect", [0], indirect=True)
def test_a_connection_that_never_finishes_a_request_is_closed(connect):
    silent, half, slow = connect(), connect(), connect()
    half.sendall(b"GET /healthz HTTP/1.1\r\n")
    slow.sendall(HEAD % 100 + b"{")

    assert slow.recv(12) == b"HTTP/1.1 408"
    assert (silent.recv(1), half.recv(1)) == (b"", b"")


@pytest.mark.parametrize("connect", [30], indirect=True)
def test_large_bodies_are_held_only_up_to_a_bound_and_small_ones_go_on(connect):
    """Four fit. The server reads them side by side, so any of the six may be refused."""
    waiting, refusals = [connect() for _ in range(6)], []
    for connection in waiting:
        with contextlib.suppress(OSError):
            connection.sendall(HEAD % (8 * MIB) + bytes(8 * MIB - 1))
    while len(refusals) < 2 and (answered := select.select(waiting, [], [], 20)[0]):
        waiting.remove(answered[0])
        refusals.append(answered[0].recv(12))
    (probe := connect()).sendall(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")

    assert refusals == [b"HTTP/1.1 503"] * 2
    assert probe.recv(12) == b"HTTP/1.1 200"


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("when", ["_Worker.init_signals", "_Application.load"])
def test_a_sigterm_during_start_up_is_not_lost(workers, when):
    program = f"""
import os, signal
from runtime import serving, web
master, usual = os.getpid(), serving.{when}
def interrupted(self):
    result = usual(self)
    os.kill(master, signal.SIGTERM)
    return result
serving.{when} = interrupted
app = web.create_app("app", not_ready=lambda: None)
serving.serve(lambda: serving.Service(app, lambda: None), ("{HOST}", 0), workers={workers})
"""

    assert subprocess.run([sys.executable, "-c", program], timeout=15).returncode == 0


@pytest.mark.slow
def test_a_quiet_server_collects_its_garbage_again_and_again():
    program = f"""
import os, weakref
from runtime import serving, web
class Cycle:
    def __init__(self, then):
        self.itself = self
        weakref.finalize(self, then)
def start():
    Cycle(then=lambda: Cycle(then=lambda: os._exit(0)))
    return serving.Service(web.create_app("app", not_ready=lambda: None), lambda: None)
serving.TIDY_SECONDS = 0.05
serving.serve(start, ("{HOST}", 0))
"""

    assert subprocess.run([sys.executable, "-c", program], timeout=15).returncode == 0
