"""Queries against Prometheus. No error here holds a credential."""

import base64
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urlencode, urlsplit

import orjson
import pycurl
import requests

from kube.objects import Json
from runtime.errors import InputError, quote
from runtime.files import read_text
from runtime.proxies import proxy_for
from scoring.config.schema import Args, without_credentials
from scoring.metrics.results import Result
from scoring.model.fleet import Series

T = TypeVar("T")

MAX_REPLY_BYTES = 64 * 2**20
_CONCURRENT_QUERIES = 16
# Some releases of Prometheus give their hints on a query's style as warnings.
_HARMLESS_WARNINGS = ("PromQL info:",)


class QueryError(Exception):
    def __init__(self, message: str, partial: Sequence[Series] = ()) -> None:
        super().__init__(" ".join(message.split()))
        self.partial = partial


class Prometheus:
    def __init__(self, args: Args) -> None:
        self.url = without_credentials(args.prometheus_url).rstrip("/")
        self._full_url = urlsplit(args.prometheus_url)
        self._settings, self._interval = args.prometheus, args.scrape_interval
        self._max_age = args.max_age
        self._proxy = proxy_for(self.url)
        self._where = self.url
        if self._proxy:
            self._where += f" (through the proxy {without_credentials(self._proxy)})"
        self._connections = threading.local()

    def refresh(self, queries: Sequence[str], last: Mapping[str, Result]) -> dict[str, Result]:
        """Run the queries together."""
        with ThreadPoolExecutor(_CONCURRENT_QUERIES) as pool:
            results = pool.map(self.refreshed, queries, (last.get(q, Result()) for q in queries))
            return dict(zip(queries, results, strict=True))

    def refreshed(self, query: str, last: Result) -> Result:
        """A query that fails keeps its last series."""
        try:
            series, now = self.query(query), time.monotonic()
        except QueryError as error:
            return last.failing(str(error), error.partial, time.monotonic(), self._max_age)
        return Result(series, now, None, due_by=now + self._interval + self._settings.timeout + 1)

    def probe(self) -> None:
        """Whether it answers at all."""
        self._ask("query", {"query": "vector(1)"}, _series_of)

    def query(self, expression: str) -> list[Series]:
        return self._whole(*self._ask("query", {"query": expression}, _series_of))

    def history(self, expression: str, times: Sequence[float]) -> list[list[Series]]:
        """For evenly spaced times, the series at each."""
        step = times[1] - times[0] if len(times) > 1 else 1.0
        fields = {"start": f"{times[0]:.3f}", "end": f"{times[-1] + step / 2:.3f}"}

        def by_time(data: Json) -> list[list[Series]]:
            found: list[list[Series]] = [[] for _ in times]
            for each in data["result"]:
                for at, value in each["values"]:
                    found[round((at - times[0]) / step)].append(
                        Series(each["metric"], float(value))
                    )
            return found

        fields |= {"query": expression, "step": f"{step:.3f}"}
        found, warnings = self._ask("query_range", fields, by_time)
        self._whole([], warnings)
        return found

    def _whole(self, series: list[Series], warnings: list[str]) -> list[Series]:
        accepted = (*_HARMLESS_WARNINGS, *self._settings.accept_warnings)
        if doubts := [text for text in warnings if not any(part in text for part in accepted)]:
            warning = self._redacted(doubts[0])[:500]
            remedy = "If no data is missing, add its words to prometheus.acceptWarnings"
            raise QueryError(
                f"the result may be partial, with the warning: {warning}. {remedy}", series
            )
        return series

    def _ask(self, route: str, fields: Json, read: Callable[[Json], T]) -> tuple[T, list[str]]:
        form = urlencode({**fields, "timeout": f"{self._settings.timeout:.3f}"})
        status, body = self._send(route, form, as_get=False)
        if status in (403, 405, 501):  # Some gateways pass only GET.
            status, body = self._send(route, form, as_get=True)
        try:
            reply = orjson.loads(body)
            if reply["status"] != "success":
                raise QueryError(f"Prometheus says: {self._redacted(str(reply['error']))[:500]}")
            warnings = [
                *map(str, reply.get("warnings") or ()),
                *["isPartial"] * bool(reply.get("isPartial")),
            ]
            return read(reply["data"]), warnings
        except (ValueError, KeyError, TypeError, IndexError):
            # The body is left out: a proxy's error page can echo the request's headers.
            remedy = "the credentials" if status in (401, 403) else "prometheusURL and its path"
            raise QueryError(
                f"{self._where} answered HTTP {status}, and not as Prometheus does; check {remedy}"
            ) from None

    def _send(self, route: str, form: str, *, as_get: bool) -> tuple[int, bytes]:
        """By libcurl, whose timeout is for the whole exchange and not for each read."""
        curl: pycurl.Curl = vars(self._connections).setdefault("curl", pycurl.Curl())
        query = "&".join(filter(None, [self._full_url.query, form * as_get]))
        trusted = self._settings.ca_file or _default_ca()
        try:
            self._connections.headers = headers = self._headers()
            curl.reset()
            for option, value in {
                pycurl.URL: requests.utils.requote_uri(
                    f"{self.url}/api/v1/{route}?{query}".rstrip("?")
                ),
                **({} if as_get else {pycurl.POSTFIELDS: form}),
                pycurl.HTTPHEADER: [f"{k}: {v}".encode() for k, v in headers.items()],
                pycurl.CAPATH if Path(trusted).is_dir() else pycurl.CAINFO: trusted,
                pycurl.PROXY: self._proxy,
                pycurl.NOPROXY: "",
                pycurl.USERAGENT: "berth",
                pycurl.ACCEPT_ENCODING: "gzip",
                pycurl.MAXFILESIZE: MAX_REPLY_BYTES,
                pycurl.TIMEOUT_MS: int(1000 * self._settings.timeout),
                pycurl.NOSIGNAL: True,
            }.items():
                curl.setopt(option, value)
            body = curl.perform_rb()
        except InputError as error:
            raise QueryError(f"cannot query {self._where}: {error}") from None
        except pycurl.error as error:
            del self._connections.curl  # It remembers the CA, which may have been rotated.
            code, detail = int(error.args[0]), str(error.args[-1])
            raise QueryError(self._explained(code, detail, curl)) from None
        return curl.getinfo(pycurl.RESPONSE_CODE), body

    def _explained(self, code: int, detail: str, curl: pycurl.Curl) -> str:
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return f"{self._where} did not answer within {self._settings.timeout:g}s"
        if code == pycurl.E_FILESIZE_EXCEEDED:
            return f"the result is over {MAX_REPLY_BYTES >> 20} MiB; aggregate it by node"
        if code == pycurl.E_PEER_FAILED_VERIFICATION:
            detail = f"certificate verify failed: {detail}"
        elif code == pycurl.E_COULDNT_CONNECT:  # Its own words hold a time, so each would be news.
            detail = os.strerror(curl.getinfo(pycurl.OS_ERRNO))
        return f"cannot query {self._where}: {self._redacted(detail)}"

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
        """Of what this thread last sent, since the files may have rotated meanwhile."""
        for secret in (value.split()[-1] for value in self._connections.headers.values() if value):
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


def _default_ca() -> str:
    """Where requests would look."""
    names = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
    return next(filter(None, map(os.environ.get, names)), requests.utils.DEFAULT_CA_BUNDLE_PATH)
