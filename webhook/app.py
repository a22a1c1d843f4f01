"""The webhook's Flask app."""

import time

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

_REQUEST, _NAMESPACE = "berth.request", "berth.namespace"
_REVIEWS = Counter("berth_webhook_reviews", "Reviews answered.", ["route", "outcome"])
_SECONDS = Histogram(
    "berth_webhook_review_seconds",
    "Time to answer a review.",
    ["route"],
    buckets=(0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5),
)


def is_quick(namespaces: Namespaces, environ: Json, body: bytes) -> bool:
    """Only a live read of the namespace waits. What is found out here is kept for the handler."""
    try:
        request = environ[_REQUEST] = read_request(body)
    except InputError:
        return True
    environ[_NAMESPACE] = namespaces.cached(str(request.get("namespace")))
    return environ[_NAMESPACE] is not None


def create_webhook_app(settings: Settings, namespaces: Namespaces, untrusted: Probe) -> flask.Flask:
    def not_ready() -> str | None:
        return untrusted() if namespaces.watch.synced.is_set() else "namespaces are not listed yet"

    def look_up(name: str) -> Namespace:
        known: Namespace | None = flask.request.environ.get(_NAMESPACE) or namespaces.cached(name)
        return known or namespaces.read_live(name)

    app = create_app(__name__, not_ready=not_ready, max_body_bytes=MAX_BODY_BYTES)
    for route in ("mutate", "validate"):  # A rate needs the series to exist before it rises.
        _REVIEWS.labels(route, "failed")
    reviewer = Reviewer(settings, namespaces=look_up)

    @app.post("/<any(mutate, validate):route>")
    def review(route: str) -> flask.Response:
        started = time.perf_counter()
        try:
            answer = _answer(reviewer, route)
        except NamespaceUnavailableError as error:
            _log.warning("review failed", route=route, error=str(error))
            return _failure(route, str(error))
        except Exception:
            _log.exception("review crashed", route=route)
            return _failure(route, "Berth failed on this review. Its log has the details.")
        _record(route, answer)
        _SECONDS.labels(route).observe(time.perf_counter() - started)
        # Without a UID to echo there is no review that the API server would accept.
        return json_response(answer.to_bytes(), 200 if answer.uid else answer.code)

    return app


def _answer(reviewer: Reviewer, route: str) -> Answer:
    # Straight from the environment: Flask's request properties are a tenth of a review's cost.
    environ = flask.request.environ
    length, content_type = int(environ["CONTENT_LENGTH"]), environ.get("CONTENT_TYPE", "")
    if length > MAX_BODY_BYTES:
        return unreadable(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB.", code=413)
    if content_type.partition(";")[0].strip().lower() != "application/json":
        found = quote(content_type)
        return unreadable(f"Content-Type is {found}. Use application/json.", code=415)
    try:
        request = environ.get(_REQUEST) or read_request(environ["wsgi.input"].read(length))
    except InputError as error:
        return unreadable(str(error))
    return reviewer.review(request, mutating=route == "mutate")


def _failure(route: str, message: str) -> flask.Response:
    """An HTTP error leaves it to the failure policy: closed if enabled, open for audit."""
    _REVIEWS.labels(route, "failed").inc()
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 503}
    return json_response({**status, "message": message}, 503)


def _record(route: str, answer: Answer) -> None:
    _REVIEWS.labels(route, answer.outcome).inc()
    if answer.refusal:
        _log.info(answer.outcome, route=route, **answer.subject, reason=answer.refusal)
    elif answer.outcome == "audited" and answer.warnings:
        _log.info("audited", route=route, **answer.subject, warnings=answer.warnings[:10])
    elif answer.patch and is_verbose(_log):
        _log.debug("mutated", **answer.subject, patch=orjson.loads(answer.patch))
