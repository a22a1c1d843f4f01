"""A thread-safe API client that speaks raw JSON over kept-alive connections."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import orjson
import urllib3

from kube.credentials import Credentials, load_credentials
from kube.errors import InputError
from kube.objects import Json

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_CREDENTIALS_MAX_AGE = 60.0
_CONNECT_TIMEOUT = 5.0
_POOL_SIZE = 16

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
        self._pool = _pool_for(self._credentials)

    @property
    def namespace(self) -> str:
        """The namespace of the current context or service account."""
        return self._credentials.namespace

    def close(self) -> None:
        """Drop idle connections. The client stays usable."""
        self._pool.clear()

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
            result: Json = orjson.loads(reply.data)
            return result

    def pages(self, path: str, query: Query | None = None) -> Iterator[Json]:
        """A consistent list, a page at a time so that it is never all in memory."""
        paging: dict[str, str | int] = {**(query or {}), "limit": 500}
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
            for chunk in reply.stream(None):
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
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        target = f"{path}?{urlencode(query)}" if query else path
        payload = None if body is None else orjson.dumps(body)
        if time.monotonic() - self._loaded_at > _CREDENTIALS_MAX_AGE:
            self._reload_credentials()
        try:
            reply = self._send(method, target, payload, content_type, timeout)
            if reply.status == 401:  # The token may have rotated.
                reply.drain_conn()
                self._reload_credentials()
                self._pool = _pool_for(self._credentials)
                reply = self._send(method, target, payload, content_type, timeout)
            # Closing leaves alone a connection that went back to the pool when its body ended.
            with contextlib.closing(reply):
                if reply.status >= 300:
                    raise _refusal(reply)
                yield reply
        except (urllib3.exceptions.HTTPError, OSError, orjson.JSONDecodeError) as error:
            server = self._credentials.server
            raise ApiError(0, f"no reply from the API server at {server}: {error}") from error

    def _send(
        self, method: str, target: str, payload: bytes | None, content_type: str, timeout: float
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Content-Type": content_type, "User-Agent": "berth"}
        if self._credentials.authorization:
            headers["Authorization"] = self._credentials.authorization
        return self._pool.urlopen(
            method,
            self._credentials.server + target,
            body=payload,
            headers=headers,
            timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_TIMEOUT), read=timeout),
            retries=False,
            redirect=False,
            preload_content=False,
        )

    def _reload_credentials(self) -> None:
        self._loaded_at = time.monotonic()
        # A file caught in mid-write leaves the last good credentials in use.
        with contextlib.suppress(InputError):
            self._credentials = load_credentials(self._kubeconfig)


def _pool_for(credentials: Credentials) -> urllib3.PoolManager:
    options: dict[str, Any] = {"maxsize": _POOL_SIZE}
    if credentials.server.startswith("https"):
        options |= {
            "ssl_context": credentials.tls,
            "cert_reqs": credentials.tls.verify_mode,
            "server_hostname": credentials.tls_server_name,
        }
    if credentials.proxy:
        return urllib3.ProxyManager(credentials.proxy, **options)
    return urllib3.PoolManager(**options)


def _refusal(reply: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        message = str(orjson.loads(reply.data)["message"])
    except (orjson.JSONDecodeError, KeyError, TypeError):
        message = f"HTTP {reply.status}: {reply.data[:200].decode(errors='replace')}"
    retry_after = reply.headers.get("Retry-After", "")
    return ApiError(
        reply.status, message, retry_after=int(retry_after) if retry_after.isdecimal() else 0
    )
