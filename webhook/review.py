"""The AdmissionReview protocol: a request's bytes in, a response out, with no I/O."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson
from pydantic import TypeAdapter

from kube.objects import Json, dig
from runtime.errors import InputError, quote
from runtime.shape import check_shape, fields, list_of, read_json
from webhook.rules.admission import Context, admit
from webhook.rules.model import AUDIT, Namespace, Settings, Verdict
from webhook.rules.shape import as_far_as_read
from webhook.rules.summary import would_add
from webhook.rules.workloads import Workload, pod_path

# An UPDATE carries two objects of up to 3 MiB, in an envelope.
MAX_BODY_BYTES = 7 * 2**20

_API_VERSION = "admission.k8s.io/v1"
# The API server cuts warnings short once they pass 4,096 characters in all.
_MOST_MESSAGES = 10
_LONGEST_WARNING = 400
_MOST_REMEMBERED = 64
_LONGEST_REMEMBERED = 4096
_DAEMON_SET_CONTROLLERS = (
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:kube-controller-manager",
)
_REVIEW = TypeAdapter(fields(apiVersion=str, request=fields(uid=str)))
_REQUEST = TypeAdapter(
    fields(
        **dict.fromkeys(("subResource", "operation", "namespace"), str),
        kind=fields(group=str, kind=str),
        userInfo=fields(username=str, groups=list_of(str)),
        object=fields(kind=str),
        oldObject=fields(),
    )
)

NamespaceLookup = Callable[[str], Namespace]


@dataclass(frozen=True)
class Answer:
    outcome: str
    """mutated, allowed, denied, audited, skipped or unreadable."""
    uid: str = ""
    refusal: str | None = None
    code: int = 403
    patch: bytes = b""
    warnings: list[str] = field(default_factory=list)
    subject: Json = field(default_factory=dict)
    """Whose object this was, for the log."""

    def to_bytes(self) -> bytes:
        response: Json = {"uid": self.uid, "allowed": self.refusal is None}
        if self.refusal is not None:
            response["status"] = {"code": self.code, "message": self.refusal}
        if self.patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(self.patch).decode()}
        if self.warnings:
            response["warnings"] = [_one_line(warning) for warning in _first_few(self.warnings)]
        review = {"apiVersion": _API_VERSION, "kind": "AdmissionReview", "response": response}
        return orjson.dumps(review)


def unreadable(problem: str, *, uid: str = "", code: int = 400) -> Answer:
    return Answer("unreadable", uid, f"Berth cannot read this review: {problem}", code)


def read_request(body: bytes) -> Json:
    review = read_json(body, _REVIEW, "an AdmissionReview")
    if review.get("apiVersion") != _API_VERSION:
        raise InputError(f"apiVersion is {quote(review.get('apiVersion'))}. Use {_API_VERSION}.")
    if not dig(review, "request", "uid"):
        raise InputError("request.uid is missing. Send a complete AdmissionReview.")
    request: Json = review["request"]
    return request


class Reviewer:
    def __init__(self, settings: Settings, *, namespaces: NamespaceLookup) -> None:
        self._settings = settings
        self._namespaces = namespaces
        self._remembered: dict[bytes, Verdict] = {}

    def review(self, request: Json, *, mutating: bool) -> Answer:
        try:
            check_shape(request, _REQUEST, ("request",))
            return self._review(request, mutating=mutating)
        except InputError as error:
            return unreadable(str(error), uid=request["uid"])
        except (orjson.JSONEncodeError, RecursionError):
            return unreadable("the object is nested too deeply. Flatten it.", uid=request["uid"])

    def _review(self, request: Json, *, mutating: bool) -> Answer:
        uid = request["uid"]
        operation = request.get("operation")
        kind = dig(request, "kind", "kind") or dig(request, "object", "kind") or ""
        path = pod_path(dig(request, "kind", "group") or "", kind)
        in_scope = (
            (kind, operation) == ("Pod", "CREATE")
            if mutating
            else operation in ("CREATE", "UPDATE")
        )
        if path is None or not in_scope or request.get("subResource"):
            what = quote(f"{operation} {kind} {request.get('subResource') or ''}".strip())
            return Answer("skipped", uid, warnings=[f"Berth does not review {what} here."])

        workload = _workload(request, "object", kind, path)
        metadata = workload.obj.get("metadata") or {}
        namespace_name = request.get("namespace") or metadata.get("namespace")
        if not namespace_name:
            raise InputError("request.namespace is missing. Send a complete AdmissionReview.")
        namespace = self._namespaces(namespace_name)
        if namespace.mode is None:
            return Answer("skipped", uid)

        user = request.get("userInfo") or {}
        context = Context(
            namespace, self._settings, from_node=_is_a_node(user), from_a_tenant=_is_a_tenant(user)
        )
        verdict = self._verdict(workload, context)
        if operation == "UPDATE" and (verdict.denials or verdict.warnings):
            verdict = _introduced(
                verdict, _workload(request, "oldObject", kind, path).admit(context)
            )
        subject = {
            "kind": kind,
            "namespace": namespace_name,
            "name": metadata.get("name") or metadata.get("generateName"),
            "user": dig(request, "userInfo", "username"),
        }
        if namespace.mode == AUDIT:
            # A template's author never sees the warnings for its pods, so validation gives them.
            patch_shown = verdict.patch if mutating or workload.path else []
            warnings = would_add(workload.pod or {}, patch_shown) + verdict.audited().warnings
            return Answer("audited", uid, warnings=warnings, subject=subject)
        if mutating and verdict.patch:
            patch = orjson.dumps(verdict.patch)
            return Answer("mutated", uid, patch=patch, warnings=verdict.warnings, subject=subject)
        # Denials are left to validation, which sees the pod after every other webhook's changes.
        if mutating or not verdict.denials:
            return Answer("allowed", uid, warnings=verdict.warnings, subject=subject)
        refusal = " ".join(_first_few(verdict.denials))
        return Answer("denied", uid, refusal, warnings=verdict.warnings, subject=subject)

    def _verdict(self, workload: Workload, context: Context) -> Verdict:
        """Pods come in bursts from one template, and the rules give each the same answer."""
        if workload.kind != "Pod":
            return workload.admit(context)
        pod = as_far_as_read(workload.obj, context.namespace.annotations)
        question = orjson.dumps((pod, context.namespace, context.from_node, context.from_a_tenant))
        if verdict := self._remembered.get(question):
            return verdict
        verdict = admit(pod, context)
        if len(question) <= _LONGEST_REMEMBERED:
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered = {}
            self._remembered[question] = verdict
        return verdict


def _workload(request: Json, which: str, kind: str, path: tuple[str, ...]) -> Workload:
    if request.get(which) is None:
        raise InputError(f"request.{which} is missing. Send a complete AdmissionReview.")
    return Workload(kind, request[which], path)


def _is_a_tenant(user: Json) -> bool:
    is_an_administrator = "system:masters" in (user.get("groups") or ())
    return not (is_an_administrator or user.get("username") in _DAEMON_SET_CONTROLLERS)


def _is_a_node(user: Json) -> bool:
    is_named_as_node = (user.get("username") or "").startswith("system:node:")
    return is_named_as_node and "system:nodes" in (user.get("groups") or ())


def _introduced(new: Verdict, old: Verdict) -> Verdict:
    known = {*old.denials, *old.warnings}
    return Verdict(
        denials=[denial for denial in new.denials if denial not in known],
        warnings=[warning for warning in new.warnings if warning not in known],
    )


def _first_few(messages: list[str]) -> list[str]:
    if len(messages) <= _MOST_MESSAGES:
        return messages
    return [*messages[:_MOST_MESSAGES], f"And {len(messages) - _MOST_MESSAGES} more."]


def _one_line(warning: str) -> str:
    """The API server drops a warning that holds a control character."""
    return "".join(char if char.isprintable() else " " for char in warning[:_LONGEST_WARNING])
