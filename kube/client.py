"""A thread-safe API client that speaks raw JSON."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode

import orjson
from werkzeug.http import parse_date

from kube.discovery import load_credentials
from kube.objects import Json
from kube.transport import Outcome, Request, Transport
from runtime.errors import InputError
from runtime.turns import Turn, in_its_turn

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# The status of an ApiError that had no reply.
NO_REPLY = 0

# A parsed page is many times the size of what is kept from it, and sets the peak memory.
_PAGE_SIZE = 200
_TIMEOUT = 30.0
_PAGE_TIMEOUT = 60.0
# A check of rights holds up whoever asks.
_REVIEW_TIMEOUT = 2.0
# After a 429 that has no Retry-After.
_RETRY_SECONDS = 1.0
_LONGEST_QUOTE = 200

Query = Mapping[str, str | int]


class ApiError(Exception):
    """The API server refused a request. With `NO_REPLY`, the outcome is unknown."""

    def __init__(self, status: int, message: str, *, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        """It says nothing against the request, which may work if it is sent again."""
        is_servers_fault = self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        return is_servers_fault or self.status in (NO_REPLY, HTTPStatus.TOO_MANY_REQUESTS)


class Write(NamedTuple):
    path: str
    body: Json
    method: str = "POST"
    content_type: str = "application/json"
    on_stored: Callable[[Json], None] | None = None
    """`write_all` gives it the object as stored. Other replies are not worth parsing."""


class Client:
    def __init__(self, kubeconfig: str | None = None, *, is_of_a_server: bool = False) -> None:
        """A server makes its client before it starts any thread."""
        self._kubeconfig = kubeconfig
        self._transport = Transport(load_credentials(kubeconfig, in_a_child=is_of_a_server))
        self._loaded_at = time.monotonic()
        self._reloading = threading.Lock()
        self._may_write: Callable[[], bool] | None = None
        self.namespace = self._transport.credentials.namespace
        self.clock_offset = time.time() - time.monotonic()
        """The API server's time less `time.monotonic()`, as of the last read."""

    def fenced(self, may_write: Callable[[], bool]) -> "Client":
        """A client that sends no write once `may_write` says no, however long it has queued."""
        other = copy.copy(self)
        other._may_write = may_write
        return other

    def now(self) -> float:
        """By the API server's clock."""
        return time.monotonic() + self.clock_offset

    def close(self) -> None:
        """Drop idle connections. The client stays usable."""
        self._transport.close()

    def get(self, path: str, query: Query | None = None, *, timeout: float = _TIMEOUT) -> Json:
        return self.request("GET", path, query=query, timeout=timeout)

    def post(self, path: str, body: Json, query: Query | None = None) -> Json:
        return self.request("POST", path, body, query=query)

    def patch(self, path: str, body: Json, content_type: str = MERGE_PATCH) -> Json:
        return self.request("PATCH", path, body, content_type=content_type)

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Query | None = None,
        content_type: str = "application/json",
        timeout: float = _TIMEOUT,
        retries: int = 10,
    ) -> Json:
        """A 429 is tried again after its Retry-After, within `retries` and `timeout`."""
        target = f"{path}?{urlencode(query)}" if query else path
        payload = b"" if body is None else orjson.dumps(body)
        deadline = time.monotonic() + timeout
        while True:
            chunks: list[bytes] = []
            headers: list[bytes] = []
            # Each header costs a callback, which a write can do without.
            on_header = headers.append if method == "GET" else None
            request = Request(
                method=method,
                target=target,
                timeout=timeout,
                on_body=chunks.append,
                on_header=on_header,
                body=payload,
                content_type=content_type,
                may_send=None if method == "GET" else self._may_write,
            )
            try:
                self._send(request, chunks)
                for line in headers:
                    self._read_clock(line)
                result: Json = orjson.loads(b"".join(chunks))
                return result
            except orjson.JSONDecodeError as error:
                raise ApiError(NO_REPLY, f"the API server's reply is not JSON: {error}") from error
            except ApiError as error:
                wait = error.retry_after or _RETRY_SECONDS
                retries -= 1
                may_try_again = retries >= 0 and time.monotonic() + wait < deadline
                if error.status != HTTPStatus.TOO_MANY_REQUESTS or not may_try_again:
                    raise
            time.sleep(wait)

    def write_all(
        self, writes: Sequence[Write], *, is_urgent: bool = False
    ) -> Iterator[tuple[int, ApiError | None]]:
        """Send them together. Yields each one's position and failure, as it ends.

        Only those refused for their credentials are repeated: once, with those read again.
        Unless they are urgent, they wait for their turn at the interpreter.
        """
        loaded_at, transport = self._current()
        turn = contextlib.nullcontext if is_urgent else in_its_turn
        outdated = []
        for at, outcome, failure in _write_all(transport, writes, self._may_write, turn):
            if outcome.is_outdated:
                outdated.append(at)
            else:
                yield at, failure
        if outdated:
            self._reload_credentials(loaded_at)
            repeats = [writes[at] for at in outdated]
            again = _write_all(self._transport, repeats, self._may_write, turn)
            yield from ((outdated[at], failure) for at, _, failure in again)

    def write(self, write: Write, *, timeout: float = _TIMEOUT) -> Json:
        return self.request(
            write.method, write.path, write.body, content_type=write.content_type, timeout=timeout
        )

    def may(self, verb: str, resource: str, subresource: str = "", *, group: str = "") -> bool:
        """Whether this account has a right, in every namespace."""
        wanted = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        question = {"spec": {"resourceAttributes": wanted}}
        review = self.request("POST", path, question, timeout=_REVIEW_TIMEOUT)
        return bool(review["status"]["allowed"])

    def pages(self, path: str, query: Query | None = None) -> Iterator[Json]:
        """A consistent list, a page at a time so that it is never all in memory."""
        paging: dict[str, str | int] = {**(query or {}), "limit": _PAGE_SIZE}
        while True:
            page = self.get(path, paging, timeout=_PAGE_TIMEOUT)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def items(self, path: str, query: Query | None = None) -> Iterator[Json]:
        for page in self.pages(path, query):
            yield from page["items"] or ()

    def stream(
        self, path: str, query: Query, on_events: Callable[[list[Json]], None], *, silence: float
    ) -> None:
        """Pass on a watch's events in the groups that they arrive in. The first group is empty."""
        status = b""
        unread = [b""]
        failures: list[BaseException] = []

        def on_header(line: bytes) -> None:
            nonlocal status
            self._read_clock(line)
            status = line.split()[1] if line.startswith(b"HTTP/") else status
            # A proxy's own 200 comes first, and has no body.
            if line.lower().startswith(b"content-type: application/json"):
                on_body(b"")

        def on_body(chunk: bytes) -> int | None:
            unread.append(chunk)
            if status == b"200":
                *lines, rest = b"".join(unread).split(b"\n")
                unread[:] = [rest]
                try:
                    on_events([orjson.loads(line) for line in lines if line])
                except Exception as error:  # It cannot be raised through libcurl.
                    failures.append(error)
            return 0 if failures else None

        request = Request(
            method="GET",
            target=f"{path}?{urlencode(query)}",
            timeout=silence,
            on_body=on_body,
            on_header=on_header,
            is_stream=True,
        )
        try:
            self._send(request, unread)
        finally:
            if failures:
                raise failures[0]

    def _send(self, request: Request, body: list[bytes]) -> None:
        loaded_at, transport = self._current()
        outcome = transport.send(request)
        if outcome.is_outdated:
            self._reload_credentials(loaded_at)
            body.clear()
            outcome = self._transport.send(request)
        if failure := _failure(outcome, body):
            raise failure

    def _current(self) -> tuple[float, Transport]:
        if time.monotonic() - self._loaded_at > self._transport.credentials.max_age:
            self._reload_credentials(self._loaded_at)
        return self._loaded_at, self._transport

    def _reload_credentials(self, outdated_since: float) -> None:
        """Of the threads that find the same credentials outdated, only the first reads them."""
        with self._reloading:
            if self._loaded_at == outdated_since:
                # A file caught in mid-write leaves the last good credentials in use.
                with contextlib.suppress(InputError):
                    fresh = load_credentials(self._kubeconfig)
                    if fresh != self._transport.credentials:
                        self._transport = Transport(fresh)
                self._loaded_at = time.monotonic()

    def _read_clock(self, header: bytes) -> None:
        name, _, value = header.partition(b":")
        if name.lower() != b"date":
            return
        if date := parse_date(value.decode("latin-1")):
            self.clock_offset = date.timestamp() - time.monotonic()


def _write_all(
    transport: Transport, writes: Sequence[Write], may_send: Callable[[], bool] | None, turn: Turn
) -> Iterator[tuple[int, Outcome, ApiError | None]]:
    replies: list[list[bytes]] = [[] for _ in writes]
    requests = [
        Request(
            method=write.method,
            target=write.path,
            timeout=_TIMEOUT,
            on_body=reply.append,
            body=orjson.dumps(write.body),
            content_type=write.content_type,
            may_send=may_send,
        )
        for write, reply in zip(writes, replies, strict=True)
    ]
    for at, outcome in transport.send_all(requests, turn):
        failure = _failure(outcome, replies[at])
        on_stored = writes[at].on_stored
        if on_stored and not failure:
            on_stored(orjson.loads(b"".join(replies[at])))
        yield at, outcome, failure


def _failure(outcome: Outcome, chunks: list[bytes]) -> ApiError | None:
    if outcome.fault:
        return ApiError(NO_REPLY, outcome.fault)
    if outcome.status < HTTPStatus.MULTIPLE_CHOICES:
        return None
    body = b"".join(chunks)
    try:
        message = str(orjson.loads(body)["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        message = f"HTTP {outcome.status}: {body[:_LONGEST_QUOTE].decode(errors='replace')}"
    return ApiError(outcome.status, message, retry_after=outcome.retry_after)
