"""Finding the workloads in an object, and applying admission to them with no cluster."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jsonpatch

from berth.manifests.custom import loose_containers_in, templates_in
from berth.manifests.leftovers import leftovers
from berth.manifests.reading import group_of
from kube.annotations import spellings_of
from kube.objects import Json, annotations_of, dig
from runtime.errors import InputError, format_path, nearest, quote
from runtime.shape import check_shape
from webhook.rules.admission import Context
from webhook.rules.model import AUDIT, Namespace, Settings, Verdict
from webhook.rules.patch import Patch
from webhook.rules.shape import NAMESPACE
from webhook.rules.workloads import Workload, kinds_in, pod_path

# Stricter than for keys, since a custom kind may well resemble a built-in one.
_LIKENESS_OF_A_MISSPELT_KIND = 0.85


class Skipped(NamedTuple):
    """A part of an object that makes pods, and that admission leaves as it is."""

    why: str


def workload_of(obj: Json) -> Workload | None:
    """Raises InputError where a field that admission reads is mistyped."""
    group = group_of(obj)
    kind = obj["kind"]
    path = pod_path(group, kind)
    if path is not None:
        return Workload(kind, obj, path)
    # Passed through, a misspelt workload would silently go without its constraints.
    plain_kind = unicodedata.normalize("NFKC", kind.strip())
    if near := nearest(plain_kind, kinds_in(group), cutoff=_LIKENESS_OF_A_MISSPELT_KIND):
        raise InputError(f"kind {quote(kind)} is unknown. Did you mean {near}?")
    return None


def workloads_in(obj: Json, *, with_custom: bool) -> list[Workload | Skipped]:
    built_in = workload_of(obj)
    return [built_in] if built_in else list(_custom_workloads(obj, are_wanted=with_custom))


def _custom_workloads(obj: Json, *, are_wanted: bool) -> Iterator[Workload | Skipped]:
    for path, kind, scheduler, is_whole in templates_in(obj):
        where = format_path(path) or "the top"
        if not is_whole:
            yield Skipped(
                f"{where} is a bare pod spec, and is skipped. Write its constraints by hand."
            )
        elif are_wanted:
            yield Workload(kind, obj, path, scheduler)
        else:
            yield Skipped(
                f"the pod template at {where} is skipped. Pass --custom-workloads to include it."
            )
    if loose := next(loose_containers_in(obj), None):
        yield Skipped(
            f"{format_path(loose)} is a container with no pod template, and is skipped. "
            "Have its operator annotate its pods, and leave them to the webhook."
        )


def namespace_of(obj: Json) -> Namespace | None:
    if (obj["apiVersion"], obj["kind"]) != ("v1", "Namespace"):
        return None
    check_shape(obj, NAMESPACE)
    return Namespace.parse(obj)


def mutate_in_place(
    workload: Workload,
    settings: Settings,
    namespaces: Mapping[str, Namespace],
    annotations: Mapping[str, str],
) -> Verdict:
    """`annotations` are set first, where the pod lacks them."""
    pod = workload.pod
    if pod is None:
        return Verdict()
    defaults = Patch(pod)
    for key in annotations:
        if annotations_of(pod).keys().isdisjoint(spellings_of(key)):
            defaults.set(("metadata", "annotations", key), annotations[key])
    jsonpatch.apply_patch(pod, defaults.operations, in_place=True)
    name = dig(workload.obj, "metadata", "namespace") or ""
    context = Context(namespaces.get(name) or Namespace(name), settings)
    verdict = workload.admit(context, into_template=True)
    if not verdict.denials:
        verdict.warnings += leftovers(pod, context)
    if workload.scheduler and verdict.patch:  # The patch takes its spec to be there.
        pod["spec"] = pod.get("spec") or {}
    jsonpatch.apply_patch(pod, verdict.patch, in_place=True)
    return verdict.audited() if context.namespace.mode == AUDIT else verdict
