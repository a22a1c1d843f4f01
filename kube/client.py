"""A thread-safe API client that speaks raw JSON over kept-alive connections."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from urllib.parse import urlencode

import orjson

from kube.credentials import Credentials, load_credentials
from kube.objects import Json
from kube.transport import FAULTS, Reply, Transport
from runtime.errors import InputError

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

# A parsed page is many times the size of what is kept from it, and sets the peak memory.
_PAGE_SIZE = 200

Query = Mapping[str, str | int]


class ApiError(Exception):
    """The API server refused a request. Status 0 means no reply: the outcome is unknown."""

    def __init__(self, status: int, message: str, *, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class Client:
    def __init__(self, kubeconfig: str | None = None) -> None:
        self._kubeconfig = kubeconfig
        self._credentials = load_credentials(kubeconfig)
        self._loaded_at = time.monotonic()
        self._transport = _transport_for(self._credentials)

    @property
    def namespace(self) -> str:
        """The namespace of the current context or service account."""
        return self._credentials.namespace

    def close(self) -> None:
        """Drop idle connections. The client stays usable."""
        self._transport.close()

    def get(self, path: str, query: Query | None = None, *, timeout: float = 30.0) -> Json:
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
        timeout: float = 30.0,
    ) -> Json:
        with self._reply(method, path, body, query, content_type, timeout) as reply:
            result: Json = orjson.loads(reply.read())
            return result

    def pages(self, path: str, query: Query | None = None) -> Iterator[Json]:
        """A consistent list, a page at a time so that it is never all in memory."""
        paging: dict[str, str | int] = {**(query or {}), "limit": _PAGE_SIZE}
        while True:
            page = self.get(path, paging, timeout=60.0)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            paging["continue"] = token

    def items(self, path: str, query: Query | None = None) -> Iterator[Json]:
        for page in self.pages(path, query):
            yield from page["items"] or ()

    def stream(self, path: str, query: Query, *, silence: float) -> Iterator[list[Json]]:
        """A watch's events, in the groups that they arrive in. The first group is empty."""
        with self._reply("GET", path, None, query, "application/json", silence) as reply:
            yield []
            unfinished = b""
            for chunk in reply.chunks():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [orjson.loads(line) for line in lines if line]

    @contextlib.contextmanager
    def _reply(
        self,
        method: str,
        path: str,
        body: Json | None,
        query: Query | None,
        content_type: str,
        timeout: float,
    ) -> Iterator[Reply]:
        target = f"{path}?{urlencode(query)}" if query else path
        payload = b"" if body is None else orjson.dumps(body)
        if time.monotonic() - self._loaded_at > self._credentials.max_age:
            self._reload_credentials()
        try:
            reply = self._transport.send(
                method, target, self._headers(content_type), payload, timeout
            )
            if reply.status == 401:  # The token may have rotated.
                reply.close()
                self._reload_credentials()
                self.close()
                self._transport = _transport_for(self._credentials)
                reply = self._transport.send(
                    method, target, self._headers(content_type), payload, timeout
                )
            with contextlib.closing(reply):
                if reply.status >= 300:
                    raise _refusal(reply)
                yield reply
        except (*FAULTS, ValueError) as error:
            server = self._credentials.server
            raise ApiError(0, f"no reply from the API server at {server}: {error}") from error

    def _headers(self, content_type: str) -> dict[str, str]:
        headers = {"Content-Type": content_type, "User-Agent": "berth"}
        if self._credentials.authorization:
            headers["Authorization"] = self._credentials.authorization
        return headers

    def _reload_credentials(self) -> None:
        self._loaded_at = time.monotonic()
        # A file caught in mid-write leaves the last good credentials in use.
        with contextlib.suppress(InputError):
            self._credentials = load_credentials(self._kubeconfig)


def _transport_for(credentials: Credentials) -> Transport:
    return Transport(
        credentials.server,
        credentials.tls,
        server_name=credentials.tls_server_name,
        proxy=credentials.proxy,
    )


def _refusal(reply: Reply) -> ApiError:
    body = reply.read()
    try:
        message = str(orjson.loads(body)["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        message = f"HTTP {reply.status}: {body[:200].decode(errors='replace')}"
    return ApiError(reply.status, message, retry_after=reply.retry_after)
