"""Queries against Prometheus, and its replies as series."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import NamedTuple, TypeVar
from urllib.parse import urlencode

import orjson

from kube.objects import Json
from runtime.errors import quote
from scoring.config.promql import shape_of
from scoring.config.schema import Args
from scoring.metrics.endpoint import Endpoint
from scoring.metrics.results import QueryError, Result
from scoring.model.series import Series
from scoring.readings.witnesses import (
    EARLIER,
    Witnesses,
    earlier_parts_among,
    parts_query,
    stamps_query,
    with_earlier_parts,
)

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
_UNAVAILABLE = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)


class _Instant(NamedTuple):
    series: list[Series]
    evaluated_at: float
    """By the store's clock. An empty result does not say."""


class Prometheus:
    def __init__(self, args: Args) -> None:
        self._args = args
        self._endpoint = Endpoint(args)
        self._judged = args.judged_queries()

    def refresh(self, queries: Sequence[str], last: Mapping[str, Result]) -> dict[str, Result]:
        """Run the queries together."""
        earlier = (last.get(query, Result()) for query in queries)
        with ThreadPoolExecutor(_CONCURRENT_QUERIES) as pool:
            return dict(zip(queries, pool.map(self.refreshed, queries, earlier), strict=True))

    def refreshed(self, query: str, last: Result) -> Result:
        """A query that fails keeps its last series."""
        args = self._args
        try:
            series, evaluated_at = self._instant(query)
            witnesses = last.witnesses._replace(stamps=None, parts=None)
            if series and query in self._judged:
                witnesses = self._witnesses(query, series, evaluated_at, last.witnesses)
        except QueryError as error:
            max_age = args.max_age_of_query(query)
            return last.failing(str(error), error.partial, time.monotonic(), max_age)
        now = time.monotonic()
        due_by = now + args.scrape_interval + args.prometheus.timeout + _GRACE_SECONDS
        return Result(good=series, fetched_at=now, error=None, due_by=due_by, witnesses=witnesses)

    def probe(self) -> None:
        """Whether it answers at all."""
        self._ask("query", {"query": "vector(1)"}, _instant_of)

    def query(self, expression: str) -> list[Series]:
        return self._instant(expression).series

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
                    if 0 <= index < len(times):
                        found[index].append(Series(each["metric"], float(value)))
            return found

        found, warnings = self._ask("query_range", fields, by_time)
        self._check_is_whole(warnings)
        return found

    def _instant(self, expression: str, at: float | None = None) -> _Instant:
        # Without `nocache`, VictoriaMetrics answers as of 30 s ago. Other stores ignore it.
        fields = {"query": expression, "nocache": "1"}
        if at is not None:
            fields["time"] = f"{at:.3f}"
        instant, warnings = self._ask("query", fields, _instant_of)
        self._check_is_whole(warnings, instant.series)
        return instant

    def _witnesses(
        self, query: str, series: list[Series], at: float, before: Witnesses
    ) -> Witnesses:
        """They are asked as of the same moment, so that they speak of the same samples."""
        answered = set(before.answered)

        def ask(name: str, witness: str | None) -> list[Series] | None:
            if witness is None:
                return None
            try:
                found = self._instant(witness, at).series
            except QueryError as error:
                # One that this store has never answered must not stop a query that works.
                if name in answered:
                    raise QueryError(f"its series cannot be checked: {error}", series) from None
                return None
            answered.add(name)
            return found

        shape = shape_of(query)
        window = self._args.in_flight.window
        # The default query for usage sums only the cores of one node.
        is_written = any(query == each for _, each in self._args.written_queries())
        of_parts = parts_query(shape) if is_written else None
        stamps = ask("stamps", stamps_query(shape))

        parts = None
        tries_left = before.tries_to_look_back
        if of_parts and window and tries_left:
            parts = ask("earlier parts", with_earlier_parts(of_parts, window))
            tries_left = tries_left - 1 if parts is None else 0
        if parts is None:
            parts = ask("parts", of_parts)
        else:
            answered.add("parts")
        return Witnesses(
            evaluated_at=at,
            stamps=stamps,
            parts=parts and [each for each in parts if EARLIER not in each.labels],
            earlier_parts=before.earlier_parts or earlier_parts_among(parts or ()),
            tries_to_look_back=tries_left,
            answered=frozenset(answered),
        )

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
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            raise QueryError(
                f"{self._endpoint.where} answered HTTP 429, as it limits the rate of queries; "
                "raise that limit, or lengthen scrapeInterval"
            )
        try:
            reply = orjson.loads(body)
            if reply["status"] != "success":
                raise QueryError(f"Prometheus says: {self._quoted(str(reply['error']))}")
            return read(reply["data"]), _warnings_of(reply)
        except (ValueError, KeyError, TypeError, IndexError):
            # The body is left out: a proxy's error page can echo the request's headers.
            if status in _UNAVAILABLE:
                raise QueryError(
                    f"{self._endpoint.where} answered HTTP {status}, so it is starting, overloaded "
                    "or down; Berth goes on trying"
                ) from None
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


def _instant_of(data: Json) -> _Instant:
    kind = data["resultType"]
    result = data["result"]
    if kind == "scalar":
        return _Instant([Series({}, float(result[1]))], evaluated_at=float(result[0]))
    if kind == "matrix":
        raise QueryError("the result is a range; reduce it with a function like avg_over_time()")
    if kind != "vector":
        raise QueryError(f"the result is of type {quote(kind)}; write a query that gives numbers")
    if any("histogram" in sample for sample in result):
        raise QueryError("the result holds histograms; reduce them with histogram_quantile()")
    series = [Series(_shared(sample["metric"]), float(sample["value"][1])) for sample in result]
    return _Instant(series, evaluated_at=float(result[0]["value"][0]) if result else math.nan)


def _shared(labels: Mapping[str, str]) -> dict[str, str]:
    """Every query repeats the same few values for each node."""
    return {name: sys.intern(text) for name, text in dict(labels).items()}
