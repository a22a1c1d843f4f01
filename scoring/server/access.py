"""Who may see the names of pods and workloads, which are every tenant's."""

import hashlib
import threading
import time
from typing import NamedTuple

import flask

from kube.client import ApiError, Client
from kube.objects import Json, dig
from runtime.logs import logger
from runtime.web import is_from_this_host

_log = logger("scorer")

NAMES_WITHHELD = (
    "Pods' names are shown only through a port-forward, or for a token that may list pods."
)

_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_REVIEW_TIMEOUT_SECONDS = 5.0
_TURN_SECONDS = 1.0
# A right that is taken away lasts this much longer here.
_REMEMBERED_SECONDS = 30.0
_MOST_REMEMBERED = 256


class _Answer(NamedTuple):
    is_allowed: bool
    until: float


class Access:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[bytes, _Answer] = {}
        self._reviewing = threading.Lock()

    def may_see_names(self, request: flask.Request) -> bool:
        if is_from_this_host(request):
            return True
        token = request.authorization.token if request.authorization else None
        if not token:
            return False
        digest = hashlib.sha256(token.encode()).digest()
        answer = self._answers.get(digest)
        if answer and time.monotonic() < answer.until:
            return answer.is_allowed
        # Strangers can ask too, so they must not be able to take every thread.
        if not self._reviewing.acquire(timeout=_TURN_SECONDS):
            return False
        try:
            is_allowed = self._may_list_pods(token)
        finally:
            self._reviewing.release()
        if len(self._answers) >= _MOST_REMEMBERED:
            self._answers = {}
        self._answers[digest] = _Answer(is_allowed, time.monotonic() + _REMEMBERED_SECONDS)
        return is_allowed

    def _may_list_pods(self, token: str) -> bool:
        try:
            who = self._review(_TOKEN_REVIEWS, {"token": token})
            if not who.get("authenticated"):
                return False
            user = who["user"]
            question = {
                "user": user.get("username"),
                **{key: user[key] for key in ("uid", "groups", "extra") if key in user},
                "resourceAttributes": {"verb": "list", "resource": "pods"},
            }
            return bool(self._review(_ACCESS_REVIEWS, question).get("allowed"))
        except ApiError as error:
            remedy = "Grant the scorer create on tokenreviews and subjectaccessreviews."
            _log.warning("a caller's token cannot be reviewed", error=str(error), remedy=remedy)
            return False

    def _review(self, path: str, spec: Json) -> Json:
        review = self._client.request("POST", path, {"spec": spec}, timeout=_REVIEW_TIMEOUT_SECONDS)
        status: Json = dig(review, "status") or {}
        return status
