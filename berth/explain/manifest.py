"""The pod that a manifest would make."""

from pydantic import TypeAdapter

from berth.manifests.mutating import workload_of
from berth.manifests.reading import describe, read_manifests
from kube.objects import Json, annotations_of, dig
from runtime.errors import InputError
from runtime.shape import check_shape, fields, list_of
from webhook.rules.workloads import Workload

_NAMED = list_of(fields(metadata=fields(name=str)))
_SHAPE = TypeAdapter(fields(spec=fields(volumeClaimTemplates=_NAMED, volumes=_NAMED)))


def only_workload(source: str) -> Workload:
    found = []
    for manifest in read_manifests([source]):
        for obj in manifest.objects():
            try:
                workload = workload_of(obj)
                if workload and workload.pod:
                    found.append(workload)
            except InputError as error:
                raise InputError(f"{manifest.where}: {describe(obj)}: {error}") from error
    if len(found) != 1:
        raise InputError(f"{source} holds {len(found)} pods or workloads. Give exactly one.")
    return found[0]


def pod_of(workload: Workload) -> Json:
    """As its controller would create it, without the traces of an earlier life."""
    obj = workload.obj
    template = workload.pod or {}
    name = dig(obj, "metadata", "name") or "unnamed"
    metadata = {
        "name": name,
        "namespace": dig(obj, "metadata", "namespace"),
        "uid": "",
        "labels": dig(template, "metadata", "labels"),
        "annotations": annotations_of(template),
    }
    spec = dict(template.get("spec") or {})
    if workload.kind == "DaemonSet":
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": "none"}
        metadata["ownerReferences"] = [owner]
    check_shape(obj, _SHAPE)
    check_shape({"spec": spec}, _SHAPE)
    # A StatefulSet's claims do not exist yet, so plain volumes stand in for them.
    templates = dig(obj, "spec", "volumeClaimTemplates") or ()
    claims = [dig(each, "metadata", "name") for each in templates]
    if claims:
        others = [each for each in spec.get("volumes") or () if each.get("name") not in claims]
        spec["volumes"] = [*others, *({"name": claim, "emptyDir": {}} for claim in claims)]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
