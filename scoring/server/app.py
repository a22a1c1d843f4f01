"""The scorer's Flask app."""

from http import HTTPStatus
from pathlib import Path

import flask
import msgspec

from kube.objects import Json
from runtime.errors import InputError
from runtime.web import create_app, is_from_this_host, json_response
from scoring.model import wire
from scoring.model.statement import MOST_BYTES, Statement
from scoring.ranking.report import page_view, rank_report
from scoring.server.questions import MOST_QUESTION_BYTES, read_question, read_weights
from scoring.server.service import Scorer

_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"
_PAGE_FILES = tuple(each.name for each in Path(__file__).with_name("page").iterdir())


def create_scorer_app(scorer: Scorer) -> flask.Flask:
    # No more than this is read off the network, so a route can lower its limit but not raise it.
    largest_body = max(MOST_BYTES, MOST_QUESTION_BYTES)
    app = create_app(__name__, not_ready=scorer.not_ready, max_body_bytes=largest_body)

    def wait_until_started() -> None:
        if reason := scorer.starting():
            flask.abort(HTTPStatus.SERVICE_UNAVAILABLE, f"The scorer is starting: {reason}.")

    for routes in (_public_routes(scorer), _status_routes(scorer), _scheduler_routes(scorer)):
        routes.before_request(wait_until_started)
        app.register_blueprint(routes)

    @app.get("/")
    @app.get(f"/<any{_PAGE_FILES}:path>")
    def page(path: str = "index.html") -> flask.Response:
        reply = flask.send_from_directory("page", path)
        reply.headers.update(
            {"Content-Security-Policy": _PAGE_POLICY, "X-Content-Type-Options": "nosniff"}
        )
        return reply

    return app


def _with_names(scorer: Scorer) -> bool:
    return scorer.access.may_see_names(flask.request)


def _search() -> str:
    return flask.request.args.get("search", "")


def _with_freshness(scorer: Scorer, report: Json) -> flask.Response:
    freshness = scorer.freshness(with_names=_with_names(scorer))
    return json_response({**report, "freshness": freshness})


def _public_routes(scorer: Scorer) -> flask.Blueprint:
    routes = flask.Blueprint("public", __name__)

    @routes.get("/v1/rank")
    def rank_for_no_pod() -> flask.Response:
        snapshot = scorer.snapshot()
        weights = read_weights(flask.request.args, snapshot.criteria.metrics)
        report = rank_report(snapshot, snapshot.cost_of_no_pod(), weights, None)
        return _with_freshness(scorer, report)

    @routes.post("/v1/rank")
    def rank_for_a_pod() -> flask.Response:
        flask.request.max_content_length = MOST_QUESTION_BYTES
        question = read_question(flask.request.get_data(), scorer.client.now())
        snapshot = scorer.snapshot(question.pod)
        cost = snapshot.cost_of(question.pod, question.age)
        report = rank_report(snapshot, cost, question.weights, question.node_names)
        return _with_freshness(scorer, report)

    @routes.get("/v1/impact")
    def impact() -> flask.Response:
        return json_response(scorer.impact(with_names=_with_names(scorer)))

    return routes


def _status_routes(scorer: Scorer) -> flask.Blueprint:
    """For the page and `berth status`."""
    routes = flask.Blueprint("status", __name__, url_prefix="/internal")

    @routes.get("/view")
    def view() -> flask.Response:
        snapshot = scorer.snapshot()
        weights = read_weights(flask.request.args, snapshot.criteria.metrics)
        report = page_view(snapshot, weights, _search(), scorer.closed_nodes())
        return _with_freshness(scorer, report)

    # POST, so that `berth status` needs no right on the proxy that `explain` does not.
    @routes.post("/standing")
    def standing() -> flask.Response:
        return json_response(scorer.standing(with_names=_with_names(scorer)))

    @routes.get("/status")
    def status() -> flask.Response:
        with_names = _with_names(scorer)
        standing = scorer.standing(with_names=with_names)
        return json_response(scorer.status.for_page(standing, _search(), with_names=with_names))

    return routes


def _scheduler_routes(scorer: Scorer) -> flask.Blueprint:
    routes = flask.Blueprint("scheduler", __name__, url_prefix="/internal")

    @routes.get("/publication")
    def publication() -> flask.Response:
        whole = scorer.publication()
        given = whole if _with_names(scorer) else whole.without_names()
        body = wire.encode(given, flask.request.args.getlist("known"))
        return flask.Response(body, content_type=wire.CONTENT_TYPE)

    @routes.put("/statement")
    def statement() -> flask.Response:
        request = flask.request
        if not is_from_this_host(request):
            flask.abort(HTTPStatus.FORBIDDEN, "Only the scheduler beside it may. Use 127.0.0.1.")
        request.max_content_length = MOST_BYTES
        try:
            received = msgspec.json.decode(request.get_data(), type=Statement)
        except msgspec.DecodeError as error:
            raise InputError(f"The statement is unreadable: {error}. Run one version.") from error
        scorer.leader.receive(received, request.args.get("goodFor", 0.0, float))
        return json_response({})

    return routes
