"""Runs a Flask app under gunicorn's ASGI worker.

The event loop does all the network I/O and hands the app only complete requests, so a slow or
silent client holds no thread. gunicorn's threaded worker lets one stall the rest.
"""

import asyncio
import contextlib
import io
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flask

Message = dict[str, Any]
Reply = tuple[int, list[tuple[bytes, bytes]], bytes]
IsQuick = Callable[[Message, bytes], bool]
"""Given a WSGI environment and a body: whether the app can answer without waiting for anything.

If so it runs on the event loop, and otherwise on a thread.
"""

_LARGEST_INLINE_BODY = 128 * 1024
_THREADS = 32


class Bridge:
    def __init__(self, app: flask.Flask, is_quick: IsQuick) -> None:
        self._app = app
        self._is_quick = is_quick
        self._limit: int = app.config["MAX_CONTENT_LENGTH"]
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self.requests_open = 0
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
        try:
            environ = _environ(scope)
            # A body past the limit is left unread; the app sees its length, and refuses it.
            length = int(environ.get("CONTENT_LENGTH") or 0)
            body = bytearray()
            while max(length, len(body)) <= self._limit:
                message = await receive()
                if message["type"] == "http.disconnect":
                    return
                body += message["body"]
                if not message.get("more_body"):
                    break
            length = max(length, len(body))
            environ["CONTENT_LENGTH"] = str(length)
            status, headers, reply = await self._respond(environ, bytes(body))
            if self.is_draining or length > self._limit:
                headers.append((b"connection", b"close"))
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": reply})
        finally:
            self.requests_open -= 1

    async def _respond(self, environ: Message, body: bytes) -> Reply:
        if len(body) <= _LARGEST_INLINE_BODY and self._is_quick(environ, body):
            return self._call_app(environ, body)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, self._call_app, environ, body)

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
    return environ
