"""The routes and conventions that Berth's three servers share."""

import os
from collections.abc import Callable

import flask
import orjson
import prometheus_client
from prometheus_client.multiprocess import MultiProcessCollector
from werkzeug.exceptions import HTTPException

from runtime.errors import InputError

Probe = Callable[[], str | None]
"""Gives the reason that a probe should fail, or None."""


def json_response(body: object, status: int = 200) -> flask.Response:
    data = body if isinstance(body, bytes) else orjson.dumps(body)
    return flask.Response(data, status, content_type="application/json")


def is_from_this_host(request: flask.Request) -> bool:
    """Not the rest of 127.0.0.0/8, from which a service mesh's proxy passes on others' requests."""
    return request.remote_addr in ("127.0.0.1", "::ffff:127.0.0.1", "::1")


def create_app(
    name: str, *, not_ready: Probe, unhealthy: Probe = lambda: None, max_body_bytes: int = 0
) -> flask.Flask:
    """An app with /healthz, /readyz and /metrics."""
    app = flask.Flask(name, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = max_body_bytes

    @app.get("/<any(healthz, readyz):probe>")
    def probe(probe: str) -> flask.Response:
        reason = unhealthy() if probe == "healthz" else not_ready()
        return flask.Response(f"{reason or 'ok'}\n", 503 if reason else 200, mimetype="text/plain")

    @app.get("/metrics")
    def metrics() -> flask.Response:
        registry = prometheus_client.REGISTRY
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = prometheus_client.CollectorRegistry()
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        body = prometheus_client.generate_latest(registry)
        return flask.Response(body, content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.errorhandler(HTTPException)
    def http_error(error: HTTPException) -> flask.Response:
        return json_response({"error": error.description}, error.code or 500)

    @app.errorhandler(InputError)
    def input_error(error: InputError) -> flask.Response:
        return json_response({"error": str(error)}, 400)

    return app
