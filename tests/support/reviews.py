"""Admission without a server."""

from tests.support.paths import EXAMPLES
from webhook.config import parse_settings
from webhook.rules.admission import Context, admit
from webhook.rules.model import Namespace
from webhook.rules.summary import patched

SETTINGS = parse_settings((EXAMPLES / "webhook-config.yaml").read_text(), "example")


def judge(pod, defaults=None, *, settings=SETTINGS, from_node=False):
    """The verdict, and the pod with its patch applied."""
    namespace = Namespace("team", "enabled", defaults or {})
    verdict = admit(pod, Context(namespace, settings, from_node))
    return verdict, patched(pod, verdict.patch)


def review(obj, namespace="team", **request):
    group = obj.get("apiVersion", "v1").rpartition("/")[0]
    request = {
        "uid": "review-1",
        "kind": {"group": group, "version": "v1", "kind": obj.get("kind")},
        "operation": "CREATE",
        "namespace": namespace,
        "userInfo": {"username": "alice", "groups": ["devs"]},
        "object": obj,
        **request,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
