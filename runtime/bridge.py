"""Runs a Flask app under gunicorn's ASGI worker.

The event loop does all the network I/O and hands the app only complete requests, so a slow or
silent client holds no thread. gunicorn's threaded worker lets one stall the rest.
"""

import asyncio
import contextlib
import io
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flask

Message = dict[str, Any]
Reply = tuple[int, list[tuple[bytes, bytes]], bytes]
Shortcut = Callable[[Message, bytes], tuple[int, bytes] | None]
"""Given a WSGI environment and a body: a status and JSON, if it need wait for nothing."""

_LARGEST_INLINE_BODY = 128 * 1024
_THREADS = 32
_UNTIMED = contextlib.nullcontext()
_PROBES = ("/healthz", "/readyz")
# The API server gives a webhook no longer than this.
BODY_SECONDS = 30.0
# Larger bodies are answered one at a time, and together may take this many times the limit.
_LARGE_BODIES_HELD = 2
_SPARE_BYTES = 16 * 2**20


class _RefusalError(Exception):
    """Its arguments are a status, and the reason."""


class Bridge:
    def __init__(self, app: flask.Flask, shortcut: Shortcut) -> None:
        self._app = app
        self._shortcut = shortcut
        self._limit: int = app.config["MAX_CONTENT_LENGTH"]
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self._thread_for_large = ThreadPoolExecutor(1, "large request")
        self._bytes_held = self.requests_open = 0
        self.is_draining = False

    async def __call__(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        if scope["type"] != "http":
            return
        self.requests_open += 1
        environ, chunks = _environ(scope), list[bytes]()
        try:
            try:
                is_whole = await self._read(environ, receive, chunks)
                status, headers, reply = await self._respond(environ, chunks)
            except _RefusalError as refusal:
                is_whole, (status, reason) = False, refusal.args
                headers, reply = [(b"content-type", b"text/plain")], f"{reason}\n".encode()
            if self.is_draining or not is_whole:
                headers.append((b"connection", b"close"))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            # A client that does not read must not keep its share of the memory.
            async with (
                asyncio.timeout(BODY_SECONDS) if len(reply) > _LARGEST_INLINE_BODY else _UNTIMED
            ):
                await send({"type": "http.response.body", "body": reply})
        except (ConnectionError, TimeoutError):
            return
        finally:
            self.requests_open -= 1
            self._bytes_held -= sum(map(len, chunks))

    async def _read(
        self, environ: Message, receive: Callable[[], Awaitable[Message]], chunks: list[bytes]
    ) -> bool:
        """A body past the limit is left unread; the app sees its length, and refuses it."""
        declared, size = int(environ.get("CONTENT_LENGTH") or 0), 0
        deadline = time.monotonic() + BODY_SECONDS
        while max(declared, size) <= self._limit:
            message = await receive()
            # gunicorn reports a body that stalls as a client that has gone.
            if time.monotonic() > deadline and message.get("more_body", True):
                raise _RefusalError(408, f"The body took over {BODY_SECONDS:g}s. Send it faster.")
            if message["type"] == "http.disconnect":
                raise ConnectionResetError
            chunks.append(message["body"])
            size, self._bytes_held = size + len(chunks[-1]), self._bytes_held + len(chunks[-1])
            is_crowded = self._bytes_held > _LARGE_BODIES_HELD * self._limit + _SPARE_BYTES
            if is_crowded and size > _LARGEST_INLINE_BODY:
                raise _RefusalError(503, "Too many large requests at once. Try again.")
            if not message.get("more_body"):
                break
        environ["CONTENT_LENGTH"] = str(max(declared, size))
        return max(declared, size) <= self._limit

    async def _respond(self, environ: Message, chunks: list[bytes]) -> Reply:
        chunks[:] = [body := b"".join(chunks)]
        is_small = len(body) <= _LARGEST_INLINE_BODY
        if is_small and (answer := self._shortcut(environ, body)):
            length = (b"content-length", b"%d" % len(answer[1]))
            return answer[0], [(b"content-type", b"application/json"), length], answer[1]
        if is_small and environ["PATH_INFO"] in _PROBES:
            return self._call_app(environ, body)
        threads = self._threads if is_small else self._thread_for_large
        return await asyncio.get_running_loop().run_in_executor(
            threads, self._call_app, environ, body
        )

    def _call_app(self, environ: Message, body: bytes) -> Reply:
        started: list[Any] = []
        environ["wsgi.input"] = io.BytesIO(body)
        start_response: Any = lambda *arguments: started.extend(arguments)  # noqa: E731
        chunks: Any = self._app(environ, start_response)
        with contextlib.closing(chunks):
            reply = b"".join(chunks)
        headers = [(name.encode("latin-1"), text.encode("latin-1")) for name, text in started[1]]
        return int(started[0][:3]), headers, reply


def _environ(scope: Message) -> Message:
    environ = {
        "REQUEST_METHOD": scope["method"],
        "SCRIPT_NAME": "",
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": "berth",
        "SERVER_PORT": "0",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": (scope.get("client") or [""])[0],
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.errors": sys.stderr,
    }
    for name, value in scope["headers"]:
        if name in (b"content-type", b"content-length"):
            environ[name.decode().upper().replace("-", "_")] = value.decode("latin-1")
        elif name == b"authorization":
            environ["HTTP_AUTHORIZATION"] = value.decode("latin-1")
    return environ
