"""What admission adds to a manifest, or has added to a pod."""

from dataclasses import replace
from http import HTTPStatus

from kube.client import ApiError, Client
from kube.gate import BUDGET_GATE, gates_of, released_of
from kube.objects import Json, annotations_of
from webhook.rules.admission import Context, admit
from webhook.rules.model import (
    AUDIT,
    ENABLED,
    INJECTION_LABEL,
    Namespace,
    Placement,
    Settings,
    Verdict,
)
from webhook.rules.summary import additions, patched, would_add
from webhook.rules.wishes import Wishes
from webhook.rules.workloads import Workload


def of_existing(pod: Json, namespace: Namespace, settings: Settings) -> Json:
    """Admission leaves no marker, so this is what it would add that the pod does have."""
    bare = {"metadata": pod["metadata"], "spec": {}}
    verdict = _judge(bare, namespace, settings)
    has = set(additions({}, pod))
    if released_of(pod):
        has.add(f"gate {BUDGET_GATE}")
    added = [phrase for phrase in additions(bare, patched(bare, verdict.patch)) if phrase in has]
    notes = [
        f"Pass the webhook's --config to see what profile {name} adds."
        for name in _unknown_profiles(pod, namespace, settings)
    ]
    if BUDGET_GATE in gates_of(pod["spec"]):
        notes.append(
            "Berth's gate holds it until a budget has room. Its own scheduler then binds it."
        )
    elif released := released_of(pod):
        notes.append(f"Berth's gate let it through, and charged it at {released.node}.")
    warnings = _warnings(Workload("Pod", pod, ()), namespace, settings)
    return _report(namespace, added=added, denials=[], warnings=warnings, notes=notes)


def of_manifest(
    client: Client, workload: Workload, pod: Json, namespace: Namespace, settings: Settings
) -> tuple[Json, Json]:
    """The report, and the pod as it would be stored. A dry run brings the cluster's defaults."""
    stored = pod
    notes = []
    denials = []
    # The name may be taken, by the very pod that this manifest once made.
    name = pod["metadata"]["name"]
    unnamed = {**pod, "metadata": {**pod["metadata"], "name": "", "generateName": f"{name}-"}}
    try:
        stored = client.post(
            f"/api/v1/namespaces/{namespace.name}/pods", unnamed, {"dryRun": "All"}
        )
        stored["metadata"]["name"] = name
    except ApiError as error:
        if error.status == HTTPStatus.FORBIDDEN and "cannot create resource" in str(error):
            notes.append("You may not dry-run pods here, so the cluster's defaults are left out.")
        else:
            denials.append(str(error))
    verdict = _judge(stored, namespace, settings)
    stored = patched(stored, verdict.patch)
    added = additions(pod, stored)
    warnings = _warnings(workload, namespace, settings)
    if node := pod["spec"].get("nodeName"):
        notes.append(f"spec.nodeName puts it on {node}, whatever the ranking says.")
    if workload.kind == "DaemonSet":
        notes.append("A DaemonSet runs on every node that fits, whatever the ranking says.")
    denials = verdict.denials or denials
    return _report(namespace, added=added, denials=denials, warnings=warnings, notes=notes), stored


def _judge(pod: Json, namespace: Namespace, settings: Settings) -> Verdict:
    context = _context(pod, namespace, settings)
    return admit(pod, context) if namespace.mode == ENABLED else Verdict()


def _warnings(workload: Workload, namespace: Namespace, settings: Settings) -> list[str]:
    pod = workload.pod or {}
    verdict = workload.admit(_context(pod, namespace, settings))
    if namespace.mode == AUDIT:
        return would_add(pod, verdict.patch) + verdict.audited().warnings
    return verdict.warnings if namespace.mode else []


def _context(pod: Json, namespace: Namespace, settings: Settings) -> Context:
    # Only the webhook knows its profiles for sure, so an unknown one is no fault here.
    blanks = {name: Placement(name) for name in _unknown_profiles(pod, namespace, settings)}
    return Context(namespace, replace(settings, profiles={**settings.profiles, **blanks}))


def _unknown_profiles(pod: Json, namespace: Namespace, settings: Settings) -> list[str]:
    wishes = Wishes(annotations_of(pod), namespace, Verdict()).profiles()
    return [wish.value for wish in wishes if wish.value not in settings.profiles]


def _report(
    namespace: Namespace,
    *,
    added: list[str],
    denials: list[str],
    warnings: list[str],
    notes: list[str],
) -> Json:
    if namespace.mode != ENABLED:
        notes.append(f"Namespace {namespace.name} is not labelled {INJECTION_LABEL}: {ENABLED}.")
    return {"added": added, "denials": denials, "warnings": warnings, "notes": notes}
