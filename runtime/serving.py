"""Running one of Berth's servers under gunicorn.

This reaches into the internals of gunicorn's ASGI worker, so setup.cfg pins gunicorn.
"""

import asyncio
import importlib
import itertools
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flask
from gunicorn.app.base import BaseApplication
from gunicorn.asgi.protocol import _CHUNK_PREFIXES, ASGIProtocol
from gunicorn.glogging import Logger
from gunicorn.sock import create_sockets
from gunicorn.workers import gasgi

from runtime import memory
from runtime.bridge import Bridge, Shortcut
from runtime.errors import InputError

# The API server keeps idle connections for 90 s, and does not retry a request on a closed one.
KEEP_ALIVE_SECONDS = 120
_UNREAD_MILLISECONDS = 30_000
# On SIGTERM, open requests have this long to finish, after the shutdown delay.
_FINISH_SECONDS = 3.0
_FINISH_POLL_SECONDS = 0.02
# The master kills a worker that outlasts the delay by this much.
_KILL_AFTER_SECONDS = 20
_CLOSED_PER_COLLECTION = 8
_CLOSING_SECONDS = 0.2
# Each probe and scrape leaves reference cycles, and a quiet collector would let megabytes pile up.
TIDY_SECONDS = 60.0
# Each worker would load these for itself, and unshare a megabyte of the master's pages in doing so.
_LOADED_BY_WORKERS = ("uvloop", "encodings.idna", "gunicorn.instrument.statsd")

# 2 MB of text that gunicorn can format when it needs it.
_CHUNK_PREFIXES.clear()


@dataclass(frozen=True)
class Service:
    app: flask.Flask
    stop: Callable[[], None]
    shortcut: Shortcut = lambda _environ, _body: None


def serve(
    start: Callable[[], Service],
    address: tuple[str, int],
    *,
    workers: int = 0,
    tls: dict[str, Any] | None = None,
    shutdown_delay: float = 0.0,
) -> None:
    """`start` is called in each worker, because threads do not survive a fork.

    With no `workers` this process is the only one, and it is for Kubernetes to restart it.
    """
    with _listen(address) as listener:
        host, port = listener.getsockname()[:2]
        # On a shared socket the first worker to wake takes a whole burst of connections, for good.
        is_shared_out = workers > 1
        own = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        bind = own if is_shared_out else f"fd://{listener.detach()}"
    options: dict[str, Any] = {
        "bind": bind,
        "reuse_port": is_shared_out,
        "workers": workers or 1,
        "worker_class": _Worker,
        "logger_class": _Logger,
        "asgi_lifespan": "off",
        # No request is worth finishing for a client that has gone, and each holds its buffers.
        "asgi_disconnect_grace_period": 0,
        "keepalive": KEEP_ALIVE_SECONDS,
        "graceful_timeout": int(shutdown_delay) + _KILL_AFTER_SECONDS,
        "forwarded_allow_ips": "",
        "control_socket_disable": True,
        **(tls or {}),
    }
    for name in _LOADED_BY_WORKERS:
        importlib.import_module(name)
    memory.settle()
    gasgi.ASGIProtocol = _Protocol
    application = _Application(start, options, shutdown_delay)
    # A worker would lose a SIGTERM that came before its loop runs, so until then that is held.
    if workers:
        os.register_at_fork(before=_hold_sigterm, after_in_parent=_release_sigterm)
        application.run()
    else:
        _hold_sigterm()
        config = application.cfg
        log = _Logger(config)
        _Worker(0, None, create_sockets(config, log), application, 0, config, log).init_process()


def _hold_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _listen(address: tuple[str, int]) -> socket.socket:
    host, port = address
    host = host or ("::" if socket.has_dualstack_ipv6() else "0.0.0.0")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server(address, family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --listen."
        ) from error


@dataclass
class _Application(BaseApplication):  # type: ignore[misc]
    _start: Callable[[], Service]
    _options: dict[str, Any]
    shutdown_delay: float

    def __post_init__(self) -> None:
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Bridge:
        if signal.SIGTERM in signal.sigpending():
            sys.exit(0)
        self.service = self._start()
        memory.return_free_pages()
        return Bridge(self.service.app, self.service.shortcut)


class _Protocol(ASGIProtocol):  # type: ignore[misc]
    """The stock one starts to time a connection only after its first request."""

    _closed_so_far = itertools.count(1)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._arm_keepalive_timer()
        # Otherwise a reply that is never read stays in memory, even once the connection is closed.
        own = transport.get_extra_info("socket")
        own.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_MILLISECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # Reference cycles keep 80 KB for each, and a quiet collector would let hundreds pile up.
        if self.cfg.is_ssl and next(self._closed_so_far) % _CLOSED_PER_COLLECTION == 0:
            self.worker.loop.call_later(_CLOSING_SECONDS, memory.tidy_up)


class _Worker(gasgi.ASGIWorker):  # type: ignore[misc]
    """On SIGTERM the stock worker stops accepting at once, then waits out idle connections."""

    _draining: asyncio.Task[None] | None = None
    ppid: int | None

    def run(self) -> None:
        self._has_master = self.ppid is not None
        self.loop.call_soon(_release_sigterm)
        self.loop.call_later(TIDY_SECONDS, self._tidy_up)
        super().run()

    def _tidy_up(self) -> None:
        memory.tidy_up()
        self.loop.call_later(TIDY_SECONDS, self._tidy_up)

    def notify(self) -> None:
        """It ends when its parent changes. Without a master, that means nothing."""
        if self._has_master:
            super().notify()
        else:
            self.ppid = os.getppid()

    def handle_exit_signal(self) -> None:
        self._draining = self._draining or self.loop.create_task(self._drain())

    async def _drain(self) -> None:
        # Clients go on arriving until the pod leaves its Service, and each is asked to reconnect.
        self.asgi.is_draining = True
        await asyncio.sleep(self.app.shutdown_delay)
        await asyncio.to_thread(self.app.service.stop)
        for server in self.servers:
            server.close()
        deadline = self.loop.time() + _FINISH_SECONDS
        while self.asgi.requests_open and self.loop.time() < deadline:
            await asyncio.sleep(_FINISH_POLL_SECONDS)
        self.handle_quit_signal()


class _Logger(Logger):  # type: ignore[misc]
    """Sends gunicorn's own lines through Berth's handler."""

    def setup(self, cfg: Any) -> None:
        self.loglevel = logging.INFO
        self.error_log.setLevel(logging.INFO)
        self.error_log.propagate = True
