"""Kept-alive HTTP/1.1 connections to one server.

A placement is two requests, and through urllib3 they cost more CPU than choosing the node did.
"""

import base64
import http.client
import select
import socket
import ssl
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

import httptools

_CONNECT_TIMEOUT = 5.0
_MOST_IDLE = 16

FAULTS = (
    OSError,
    http.client.HTTPException,
    httptools.HttpParserError,
    httptools.HttpParserUpgrade,
)


class Reply:
    """The parser calls the `on_` methods."""

    def __init__(self, connection: socket.socket, idle: list[socket.socket]) -> None:
        self._connection: socket.socket | None = connection
        self._idle = idle
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._unread: list[bytes] = []
        self._is_complete = self._keeps_alive = False
        self.status = 0
        self.retry_after = 0

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after" and value.isdigit():
            self.retry_after = int(value)

    def on_headers_complete(self) -> None:
        if self._parser:
            self.status = self._parser.get_status_code()
            self._keeps_alive = self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self._unread.append(chunk)

    def on_message_complete(self) -> None:
        self._is_complete = True

    def receive(self) -> None:
        if not (self._connection and self._parser and (data := self._connection.recv(2**16))):
            raise ConnectionResetError("the connection was closed")
        self._parser.feed_data(data)

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives."""
        while True:
            if self._unread:
                arrived, self._unread = self._unread, []
                yield b"".join(arrived)
            if self._is_complete:
                return
            self.receive()

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def close(self) -> None:
        connection, self._connection, self._parser = self._connection, None, None
        if connection and self._is_complete and self._keeps_alive and len(self._idle) < _MOST_IDLE:
            self._idle.append(connection)
        elif connection:
            connection.close()


class Transport:
    def __init__(
        self, url: str, tls: ssl.SSLContext, *, server_name: str | None, proxy: str | None
    ) -> None:
        self._url = urlsplit(url)
        self._tls = tls
        self._server_name = server_name or self._url.hostname
        self._proxy = urlsplit(proxy) if proxy else None
        self._idle: list[socket.socket] = []

    def send(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes, timeout: float
    ) -> Reply:
        """Returns once the headers are in. The caller closes the reply."""
        lines = [
            f"{method} {self._url.path}{target} HTTP/1.1",
            f"Host: {self._url.netloc}",
            f"Content-Length: {len(body)}",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        if " " in target or not all(map(str.isprintable, lines)):
            raise http.client.InvalidURL("a name or a token holds a space or a control character")
        connection = self._reuse() or self._connect(min(timeout, _CONNECT_TIMEOUT))
        reply = Reply(connection, self._idle)
        try:
            if connection.gettimeout() != timeout:
                connection.settimeout(timeout)
            connection.sendall("\r\n".join(lines).encode() + b"\r\n\r\n" + body)
            while not reply.status:
                reply.receive()
        except BaseException:
            reply.close()
            # Whatever broke this connection has probably broken the idle ones, perhaps silently.
            self.close()
            raise
        return reply

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> socket.socket | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _reuse(self) -> socket.socket | None:
        while connection := self._take_idle():
            poller = select.poll()
            poller.register(connection, select.POLLIN)
            if not poller.poll(0):  # An idle connection is readable only if it has been closed.
                return connection
            connection.close()
        return None

    def _connect(self, timeout: float) -> socket.socket:
        is_tls = self._url.scheme == "https"
        host, port = self._url.hostname or "", self._url.port or (443 if is_tls else 80)
        dialer = http.client.HTTPConnection(host, port, timeout=timeout)
        if proxy := self._proxy:
            login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
            headers = {"Proxy-Authorization": f"Basic {base64.b64encode(login).decode()}"}
            dialer = http.client.HTTPConnection(proxy.hostname or "", proxy.port, timeout=timeout)
            dialer.set_tunnel(host, port, headers if proxy.username else None)
        dialer.connect()
        plain: socket.socket = dialer.sock
        return self._tls.wrap_socket(plain, server_hostname=self._server_name) if is_tls else plain
