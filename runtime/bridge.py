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
from http import HTTPStatus
from typing import Any, NamedTuple

import flask

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Shortcut = Callable[[Message, bytes], tuple[int, bytes] | None]
"""Given a WSGI environment and a body: a status and JSON, if it need wait for nothing."""

_LARGEST_INLINE_BODY = 128 * 1024
_THREADS = 32
_PROBES = ("/healthz", "/readyz")
# The API server gives a webhook no longer than this.
BODY_SECONDS = 30.0
# Larger bodies are answered one at a time, and together may take this many times the limit.
_LARGE_BODIES_HELD = 2
_SPARE_BYTES = 16 * 2**20


class _Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


class _RefusalError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.reply = _Reply(
            status=status.value,
            headers=[(b"content-type", b"text/plain")],
            body=f"{reason}\n".encode(),
        )


class Bridge:
    def __init__(self, app: flask.Flask, shortcut: Shortcut) -> None:
        self._app = app
        self._shortcut = shortcut
        self._limit: int = app.config["MAX_CONTENT_LENGTH"]
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self._thread_for_large = ThreadPoolExecutor(1, "large request")
        self._bytes_held = 0
        self.requests_open = 0
        self.is_draining = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        self.requests_open += 1
        environ = _environ(scope)
        chunks: list[bytes] = []
        try:
            try:
                is_whole = await self._read(environ, receive, chunks)
                reply = await self._respond(environ, chunks)
            except _RefusalError as refusal:
                is_whole = False
                reply = refusal.reply
            if self.is_draining or not is_whole:
                reply.headers.append((b"connection", b"close"))
            await _send_reply(reply, send)
        except (ConnectionError, TimeoutError):
            return
        finally:
            self.requests_open -= 1
            self._bytes_held -= sum(map(len, chunks))

    async def _read(self, environ: Message, receive: Receive, chunks: list[bytes]) -> bool:
        """A body past the limit is left unread; the app sees its length, and refuses it."""
        declared = int(environ.get("CONTENT_LENGTH") or 0)
        size = 0
        deadline = time.monotonic() + BODY_SECONDS
        while max(declared, size) <= self._limit:
            message = await receive()
            # gunicorn reports a body that stalls as a client that has gone.
            if time.monotonic() > deadline and message.get("more_body", True):
                reason = f"The body took over {BODY_SECONDS:g}s. Send it faster."
                raise _RefusalError(HTTPStatus.REQUEST_TIMEOUT, reason)
            if message["type"] == "http.disconnect":
                raise ConnectionResetError
            chunk = message["body"]
            chunks.append(chunk)
            size += len(chunk)
            self._bytes_held += len(chunk)
            is_crowded = self._bytes_held > _LARGE_BODIES_HELD * self._limit + _SPARE_BYTES
            if is_crowded and size > _LARGEST_INLINE_BODY:
                reason = "Too many large requests at once. Try again."
                raise _RefusalError(HTTPStatus.SERVICE_UNAVAILABLE, reason)
            if not message.get("more_body"):
                break
        environ["CONTENT_LENGTH"] = str(max(declared, size))
        return max(declared, size) <= self._limit

    async def _respond(self, environ: Message, chunks: list[bytes]) -> _Reply:
        body = b"".join(chunks)
        chunks[:] = [body]  # So that it is in memory only once.
        is_small = len(body) <= _LARGEST_INLINE_BODY
        answer = self._shortcut(environ, body) if is_small else None
        if answer:
            status, text = answer
            length = (b"content-length", b"%d" % len(text))
            return _Reply(status, [(b"content-type", b"application/json"), length], text)
        if is_small and environ["PATH_INFO"] in _PROBES:
            return self._call_app(environ, body)
        threads = self._threads if is_small else self._thread_for_large
        return await asyncio.get_running_loop().run_in_executor(
            threads, self._call_app, environ, body
        )

    def _call_app(self, environ: Message, body: bytes) -> _Reply:
        started: list[Any] = []

        def start_response(*arguments: Any) -> Any:
            started.extend(arguments)

        environ["wsgi.input"] = io.BytesIO(body)
        chunks: Any = self._app(environ, start_response)
        with contextlib.closing(chunks):
            reply = b"".join(chunks)
        status_line, headers, *_ = started
        return _Reply(
            status=int(status_line.partition(" ")[0]),
            headers=[(name.encode("latin-1"), text.encode("latin-1")) for name, text in headers],
            body=reply,
        )


async def _send_reply(reply: _Reply, send: Send) -> None:
    await send({"type": "http.response.start", "status": reply.status, "headers": reply.headers})
    message = {"type": "http.response.body", "body": reply.body}
    if len(reply.body) <= _LARGEST_INLINE_BODY:
        await send(message)
        return
    # A client that does not read must not keep its share of the memory.
    async with asyncio.timeout(BODY_SECONDS):
        await send(message)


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
