"""The scorer's Flask app."""

import flask
import msgspec

from runtime.web import create_app, json_response
from scoring.model.publication import CONTENT_TYPE
from scoring.ranking.report import page_view, rank_report
from scoring.server import extender
from scoring.server.questions import read_question, read_weights
from scoring.server.service import Scorer
from scoring.server.standing import standing

# kube-scheduler may send thousands of whole Node objects.
MAX_BODY_BYTES = 128 * 2**20
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"


def create_scorer_app(scorer: Scorer) -> flask.Flask:
    app = create_app(__name__, not_ready=scorer.not_ready, max_body_bytes=MAX_BODY_BYTES)
    app.register_blueprint(_ranking_routes(scorer))

    @app.get("/")
    @app.get("/<any('page.css', 'page.js', 'impact.js', 'status.js', 'elements.js'):path>")
    def page(path: str = "index.html") -> flask.Response:
        reply = flask.send_from_directory("page", path)
        reply.headers.update(
            {"Content-Security-Policy": _PAGE_POLICY, "X-Content-Type-Options": "nosniff"}
        )
        return reply

    return app


def _ranking_routes(scorer: Scorer) -> flask.Blueprint:
    routes = flask.Blueprint("ranking", __name__)

    @routes.before_request
    def wait_until_started() -> None:
        if reason := scorer.starting():
            flask.abort(503, f"The scorer is starting: {reason}.")

    @routes.route("/v1/rank", methods=["GET", "POST"])
    def rank() -> flask.Response:
        if flask.request.method == "POST":
            question = read_question(flask.request.get_data())
            snapshot = scorer.snapshot(question.pod_name, question.uid)
            pod = question.cost_of(snapshot, scorer.client.now())
            report = rank_report(snapshot, pod, question.weights, question.node_names)
        else:
            snapshot = scorer.snapshot()
            weights = read_weights(flask.request.args, snapshot.criteria.metrics)
            report = rank_report(snapshot, snapshot.plain_pod(), weights, None)
        return json_response({**report, "freshness": scorer.freshness()})

    @routes.get("/v1/impact")
    def impact() -> flask.Response:
        return json_response(scorer.impact())

    @routes.get("/internal/view")
    def view() -> flask.Response:
        snapshot, parameters = scorer.snapshot(), flask.request.args
        weights = read_weights(parameters, snapshot.criteria.metrics)
        report = page_view(snapshot, weights, parameters.get("search", ""))
        return json_response({**report, "freshness": scorer.freshness()})

    # POST is for `berth status`, so that it needs no right on the proxy that `explain` does not.
    @routes.post("/internal/standing")
    def how_it_stands() -> flask.Response:
        return json_response(standing(scorer.snapshot()))

    @routes.get("/internal/status")
    def status() -> flask.Response:
        return json_response(scorer.status.for_page(scorer.snapshot()))

    @routes.post("/extender/<any(filter, prioritize):verb>")
    def extend(verb: str) -> flask.Response:
        if reason := scorer.not_ready():  # kube-scheduler tries again soon after an error.
            flask.abort(503, f"The scorer is not ready: {reason}.")
        question = read_question(flask.request.get_data())
        snapshot = scorer.snapshot(question.pod_name, question.uid)
        reply = extender.answer(verb, snapshot, question, scorer.client.now())
        return json_response(msgspec.json.encode(reply))

    @routes.get("/internal/publication")
    def publication() -> flask.Response:
        body = scorer.publication().encode(flask.request.args.getlist("known"))
        return flask.Response(body, content_type=CONTENT_TYPE)

    return routes
