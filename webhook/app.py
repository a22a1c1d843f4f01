"""The webhook's Flask app."""

import functools
import time
from collections.abc import Callable

import flask
import orjson
from prometheus_client import Counter, Histogram

from kube.objects import Json
from runtime.errors import InputError, quote
from runtime.logs import is_verbose, logger
from runtime.web import Probe, create_app, json_response
from webhook.namespaces import Namespaces, NamespaceUnavailableError
from webhook.review import MAX_BODY_BYTES, Answer, Reviewer, read_request, unreadable
from webhook.rules.model import Namespace, Settings

_log = logger("webhook")

_MOST_LOGGED = 10
_ROUTES = ("mutate", "validate")
_REVIEWS = Counter("berth_webhook_reviews", "Reviews answered.", ["route", "outcome"])
_SECONDS = Histogram(
    "berth_webhook_review_seconds",
    "Time to answer a review.",
    ["route"],
    buckets=(0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
)


class _NotCachedError(Exception):
    """The review has to wait for the API server."""


class Reviews:
    def __init__(self, settings: Settings, namespaces: Namespaces) -> None:
        self.namespaces = namespaces
        self._from_cache = Reviewer(settings, namespaces=self._cached)
        self._patient = Reviewer(
            settings, namespaces=lambda name: namespaces.cached(name) or namespaces.read_live(name)
        )
        for route in _ROUTES:  # A rate needs the series to exist before it rises.
            _REVIEWS.labels(route, "failed")

    def at_once(self, environ: Json, body: bytes) -> tuple[int, bytes] | None:
        """Most reviews are answered here, on the event loop and without Flask's cost."""
        route = environ["PATH_INFO"][1:]
        if route not in _ROUTES or environ["REQUEST_METHOD"] != "POST":
            return None
        try:
            return _reply(self._from_cache, route, environ, body)
        except _NotCachedError:
            return None

    def patiently(self, route: str, environ: Json) -> tuple[int, bytes]:
        return _reply(self._patient, route, environ, environ["wsgi.input"].read())

    def _cached(self, name: str) -> Namespace:
        if (namespace := self.namespaces.cached(name)) is None:
            raise _NotCachedError
        return namespace


def create_webhook_app(reviews: Reviews, untrusted: Probe) -> flask.Flask:
    def not_ready() -> str | None:
        is_synced = reviews.namespaces.watch.synced.is_set()
        return untrusted() if is_synced else "namespaces are not listed yet"

    app = create_app(__name__, not_ready=not_ready, max_body_bytes=MAX_BODY_BYTES)

    @app.post("/<any(mutate, validate):route>")
    def review(route: str) -> flask.Response:
        status, body = reviews.patiently(route, flask.request.environ)
        return json_response(body, status)

    return app


def _reply(reviewer: Reviewer, route: str, environ: Json, body: bytes) -> tuple[int, bytes]:
    started = time.perf_counter()
    try:
        answer = _answer(reviewer, route, environ, body)
    except _NotCachedError:
        raise
    except NamespaceUnavailableError as error:
        _log.warning("review failed", route=route, error=str(error))
        return _failure(route, str(error))
    except Exception:
        _log.exception("review crashed", route=route)
        return _failure(route, "Berth failed on this review. Its log has the details.")
    _log_answer(route, answer)
    count, observe = _instruments(route, answer.outcome)
    count()
    observe(time.perf_counter() - started)
    # Without a UID to echo there is no review that the API server would accept.
    status = 200 if answer.uid else answer.code
    return status, answer.to_bytes()


def _answer(reviewer: Reviewer, route: str, environ: Json, body: bytes) -> Answer:
    length = int(environ["CONTENT_LENGTH"])
    content_type = environ.get("CONTENT_TYPE", "")
    if length > MAX_BODY_BYTES:
        return unreadable(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB.", code=413)
    if content_type.partition(";")[0].strip().lower() != "application/json":
        found = quote(content_type)
        return unreadable(f"Content-Type is {found}. Use application/json.", code=415)
    try:
        request = read_request(body)
    except InputError as error:
        return unreadable(str(error))
    return reviewer.review(request, mutating=route == "mutate")


def _failure(route: str, message: str) -> tuple[int, bytes]:
    """An HTTP error leaves it to the failure policy: closed if enabled, open for audit."""
    _REVIEWS.labels(route, "failed").inc()
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 503}
    return 503, orjson.dumps({**status, "message": message})


@functools.cache
def _instruments(route: str, outcome: str) -> tuple[Callable[[], None], Callable[[float], None]]:
    return _REVIEWS.labels(route, outcome).inc, _SECONDS.labels(route).observe


def _log_answer(route: str, answer: Answer) -> None:
    if answer.refusal:
        _log.info(answer.outcome, route=route, **answer.subject, reason=answer.refusal)
    elif answer.outcome == "audited" and answer.warnings:
        _log.info("audited", route=route, **answer.subject, warnings=answer.warnings[:_MOST_LOGGED])
    elif answer.patch and is_verbose(_log):
        _log.debug("mutated", **answer.subject, patch=orjson.loads(answer.patch))
