"""The scorer's Flask app."""

import ipaddress
from importlib import resources

import flask

from runtime.web import create_app, json_response
from scoring.model import wire
from scoring.model.report import page_view, rank_report
from scoring.server import extender
from scoring.server.questions import read_claims, read_question, read_weights
from scoring.server.service import Scorer

# kube-scheduler may send thousands of whole Node objects.
MAX_BODY_BYTES = 128 * 2**20
_PAGE_FILES = {
    "": ("index.html", "text/html"),
    "page.css": ("page.css", "text/css"),
    "page.js": ("page.js", "text/javascript"),
}
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'"


def create_scorer_app(scorer: Scorer) -> flask.Flask:
    app = create_app(__name__, not_ready=scorer.not_ready, max_body_bytes=MAX_BODY_BYTES)
    app.register_blueprint(_ranking_routes(scorer))

    @app.get("/")
    @app.get("/<any('page.css', 'page.js'):path>")
    def page(path: str = "") -> flask.Response:
        name, mimetype = _PAGE_FILES[path]
        body = (resources.files("scoring.server") / "page" / name).read_bytes()
        headers = {"Content-Security-Policy": _PAGE_POLICY, "X-Content-Type-Options": "nosniff"}
        return flask.Response(body, mimetype=mimetype, headers=headers)

    return app


def _ranking_routes(scorer: Scorer) -> flask.Blueprint:
    routes = flask.Blueprint("ranking", __name__)

    @routes.before_request
    def wait_until_ready() -> None:
        if reason := scorer.not_ready():
            flask.abort(503, f"The scorer is starting: {reason}.")

    @routes.route("/v1/rank", methods=["GET", "POST"])
    def rank() -> flask.Response:
        if flask.request.method == "POST":
            question = read_question(flask.request.get_data())
            board = scorer.board(without_uid=question.uid)
            demand = board.layout.demand(question.requests)
            report = rank_report(board, demand, question.weights, question.node_names)
        else:
            board = scorer.board()
            weights = read_weights(flask.request.args, board.layout.metrics)
            report = rank_report(board, None, weights, None)
        return json_response({**report, "freshness": scorer.freshness()})

    @routes.get("/internal/view")
    def view() -> flask.Response:
        board, parameters = scorer.board(), flask.request.args
        weights = read_weights(parameters, board.layout.metrics)
        report = page_view(board, weights, parameters.get("search", ""))
        return json_response({**report, "freshness": scorer.freshness()})

    @routes.post("/extender/<any(filter, prioritize):verb>")
    def extend(verb: str) -> flask.Response:
        question = read_question(flask.request.get_data())
        board = scorer.board(without_uid=question.uid)
        return json_response(extender.answer(verb, board, question))

    @routes.post("/internal/board")
    def exchange() -> flask.Response:
        # This is the one route that changes state. A browser cannot send JSON to it unasked.
        if not (_is_loopback(flask.request.remote_addr) and flask.request.is_json):
            flask.abort(403, "Only the scheduler beside this scorer may call this, over loopback.")
        claims, known_layout = read_claims(flask.request.get_data())
        layout, readings, settled = scorer.exchange(claims)
        parts = {"readings": vars(readings), "claims": {"settled": settled}}
        if known_layout != layout.version:
            parts["layout"] = vars(layout)
        return flask.Response(wire.encode(parts), content_type=wire.CONTENT_TYPE)

    return routes


def _is_loopback(address: str | None) -> bool:
    return bool(address) and ipaddress.ip_address(str(address).removeprefix("::ffff:")).is_loopback
