"""Instant queries against Prometheus. No error here holds a credential."""

import base64
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote, urlsplit

import orjson
import requests
import urllib3
from requests.adapters import HTTPAdapter

from kube.objects import Json
from runtime.errors import InputError, quote
from runtime.files import read_text
from scoring.config.schema import Args, without_credentials
from scoring.metrics.results import Result
from scoring.model.fleet import Series

MAX_REPLY_BYTES = 64 * 2**20
_CONCURRENT_QUERIES = 16


class QueryError(Exception):
    pass


class Prometheus:
    def __init__(self, args: Args) -> None:
        self.url = without_credentials(args.prometheus_url).rstrip("/")
        self._full_url = urlsplit(args.prometheus_url)
        self._settings = args.prometheus
        self._session = requests.Session()
        self._session.mount(self.url, HTTPAdapter(pool_maxsize=_CONCURRENT_QUERIES))

    def close(self) -> None:
        self._session.close()

    def refresh(self, queries: Sequence[str], last: Mapping[str, Result]) -> dict[str, Result]:
        """Run the queries together. One that fails keeps its last series."""

        def attempt(query: str) -> Result:
            try:
                return Result(self.query(query), time.monotonic(), None)
            except QueryError as error:
                return last.get(query, Result()).failing(str(error))

        with ThreadPoolExecutor(_CONCURRENT_QUERIES) as pool:
            return dict(zip(queries, pool.map(attempt, queries), strict=True))

    def probe(self) -> None:
        self.query("vector(1)")

    def query(self, expression: str) -> list[Series]:
        status, body = self._post(expression)
        try:
            reply = orjson.loads(body)
            if reply["status"] != "success":
                raise QueryError(f"Prometheus says: {self._redacted(str(reply['error']))[:500]}")
            return _series_of(reply["data"])
        except (ValueError, KeyError, TypeError, IndexError):
            # The body is left out: a proxy's error page can echo the request's headers.
            remedy = "the credentials" if status in (401, 403) else "prometheusURL and its path"
            raise QueryError(
                f"{self.url} answered HTTP {status}, and not as Prometheus does; check {remedy}"
            ) from None

    def _post(self, expression: str) -> tuple[int, bytes]:
        timeout = self._settings.timeout
        deadline = time.monotonic() + timeout
        try:
            with self._session.post(
                f"{self.url}/api/v1/query",
                params=self._full_url.query,
                data={"query": expression, "timeout": f"{timeout:.3f}"},
                headers=self._headers(),
                verify=self._settings.ca_file or True,
                timeout=timeout,
                allow_redirects=False,
                stream=True,
            ) as reply:
                body = bytearray()
                while chunk := reply.raw.read1(2**16, decode_content=True):
                    body += chunk
                    if time.monotonic() > deadline:
                        raise requests.Timeout
                    if len(body) > MAX_REPLY_BYTES:
                        limit = f"{MAX_REPLY_BYTES >> 20} MiB"
                        raise QueryError(f"the result is over {limit}; aggregate it by node")
                return reply.status_code, bytes(body)
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            raise QueryError(f"{self.url} did not answer within {timeout:g}s") from None
        except (OSError, ValueError, InputError, urllib3.exceptions.HTTPError) as error:
            raise QueryError(f"cannot query {self.url}: {_root_cause(error)}") from None

    def _headers(self) -> dict[str, str]:
        """Files are read on every call, since their contents rotate."""
        settings, url = self._settings, self._full_url
        headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
        if settings.bearer_token_file:
            headers["Authorization"] = f"Bearer {_read_secret(settings.bearer_token_file)}"
        elif auth := settings.basic_auth:
            inline = auth.password and auth.password.get_secret_value()
            password = _read_secret(auth.password_file) if auth.password_file else inline
            headers["Authorization"] = _basic(auth.username, str(password or ""))
        elif url.username:
            headers["Authorization"] = _basic(unquote(url.username), unquote(url.password or ""))
        return headers

    def _redacted(self, text: str) -> str:
        try:
            secrets = [value.split()[-1] for value in self._headers().values() if value]
        except InputError:
            return "an error"
        for secret in secrets:
            text = text.replace(secret, "***") if len(secret) > 3 else text
        return text


def _series_of(data: Json) -> list[Series]:
    kind, result = data["resultType"], data["result"]
    if kind == "scalar":
        return [Series({}, float(result[1]))]
    if kind == "matrix":
        raise QueryError("the result is a range; reduce it with a function like avg_over_time()")
    if kind != "vector":
        raise QueryError(f"the result is of type {quote(kind)}; write a query that gives numbers")
    if any("histogram" in sample for sample in result):
        raise QueryError("the result holds histograms; reduce them with histogram_quantile()")
    return [Series(_shared(sample["metric"]), float(sample["value"][1])) for sample in result]


def _shared(labels: Mapping[str, str]) -> dict[str, str]:
    """Every query repeats the same few values for each node."""
    return {name: sys.intern(text) for name, text in dict(labels).items()}


def _read_secret(path: str) -> str:
    secret = read_text(Path(path)).strip()
    if not secret or not secret.isprintable():
        raise InputError(f"{path} must hold one line of text")
    return secret


def _basic(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


def _root_cause(error: BaseException) -> str:
    """The innermost error says what happened. The outer ones quote the URL and the headers."""
    while not isinstance(error, InputError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error) if isinstance(error, OSError | InputError) else type(error).__name__
