"""Queries against Prometheus, and its replies as series."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import urlencode

import orjson

from kube.objects import Json
from runtime.errors import quote
from scoring.config.schema import Args
from scoring.metrics.endpoint import Endpoint
from scoring.metrics.results import QueryError, Result
from scoring.model.fleet import Series

T = TypeVar("T")

_CONCURRENT_QUERIES = 16
_LONGEST_QUOTE = 500
# The next result may be this much later than a poll and a timeout, and still count as on time.
_GRACE_SECONDS = 1.0
# Some releases of Prometheus give their hints on a query's style as warnings.
_HARMLESS_WARNINGS = ("PromQL info:",)
# Some gateways pass only GET, and refuse a POST with one of these.
_TRY_AS_GET = (HTTPStatus.FORBIDDEN, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
_NOT_LET_IN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class Prometheus:
    def __init__(self, args: Args) -> None:
        self._args = args
        self._endpoint = Endpoint(args)

    def refresh(self, queries: Sequence[str], last: Mapping[str, Result]) -> dict[str, Result]:
        """Run the queries together."""
        earlier = (last.get(query, Result()) for query in queries)
        with ThreadPoolExecutor(_CONCURRENT_QUERIES) as pool:
            return dict(zip(queries, pool.map(self.refreshed, queries, earlier), strict=True))

    def refreshed(self, query: str, last: Result) -> Result:
        """A query that fails keeps its last series."""
        args = self._args
        try:
            series = self.query(query)
        except QueryError as error:
            return last.failing(str(error), error.partial, time.monotonic(), args.max_age)
        now = time.monotonic()
        due_by = now + args.scrape_interval + args.prometheus.timeout + _GRACE_SECONDS
        return Result(good=series, fetched_at=now, error=None, due_by=due_by)

    def probe(self) -> None:
        """Whether it answers at all."""
        self._ask("query", {"query": "vector(1)"}, _series_of)

    def query(self, expression: str) -> list[Series]:
        series, warnings = self._ask("query", {"query": expression}, _series_of)
        self._check_is_whole(warnings, series)
        return series

    def history(self, expression: str, times: Sequence[float]) -> list[list[Series]]:
        """For evenly spaced times, the series at each."""
        step = times[1] - times[0] if len(times) > 1 else 1.0
        fields = {
            "query": expression,
            "start": f"{times[0]:.3f}",
            "end": f"{times[-1] + step / 2:.3f}",
            "step": f"{step:.3f}",
        }

        def by_time(data: Json) -> list[list[Series]]:
            found: list[list[Series]] = [[] for _ in times]
            for each in data["result"]:
                for at, value in each["values"]:
                    index = round((at - times[0]) / step)
                    found[index].append(Series(each["metric"], float(value)))
            return found

        found, warnings = self._ask("query_range", fields, by_time)
        self._check_is_whole(warnings)
        return found

    def _check_is_whole(self, warnings: list[str], series: Sequence[Series] = ()) -> None:
        accepted = (*_HARMLESS_WARNINGS, *self._args.prometheus.accept_warnings)
        if doubts := [text for text in warnings if not any(part in text for part in accepted)]:
            raise QueryError(
                f"the result may be partial, with the warning: {self._quoted(doubts[0])}. "
                "If no data is missing, add its words to prometheus.acceptWarnings",
                partial=series,
            )

    def _ask(self, route: str, fields: Json, read: Callable[[Json], T]) -> tuple[T, list[str]]:
        """What `read` makes of the reply's data, and the reply's warnings."""
        form = urlencode({**fields, "timeout": f"{self._args.prometheus.timeout:.3f}"})
        status, body = self._endpoint.send("POST", route, form)
        if status in _TRY_AS_GET:
            status, body = self._endpoint.send("GET", route, form)
        try:
            reply = orjson.loads(body)
            if reply["status"] != "success":
                raise QueryError(f"Prometheus says: {self._quoted(str(reply['error']))}")
            return read(reply["data"]), _warnings_of(reply)
        except (ValueError, KeyError, TypeError, IndexError):
            # The body is left out: a proxy's error page can echo the request's headers.
            remedy = "the credentials" if status in _NOT_LET_IN else "prometheusURL and its path"
            raise QueryError(
                f"{self._endpoint.where} answered HTTP {status}, and not as Prometheus does; "
                f"check {remedy}"
            ) from None

    def _quoted(self, text: str) -> str:
        return self._endpoint.redacted(text)[:_LONGEST_QUOTE]


def _warnings_of(reply: Json) -> list[str]:
    warnings = [str(each) for each in reply.get("warnings") or ()]
    if reply.get("isPartial"):  # As VictoriaMetrics says it.
        warnings.append("isPartial")
    return warnings


def _series_of(data: Json) -> list[Series]:
    kind = data["resultType"]
    result = data["result"]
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
