"""Says in short phrases what admission adds to a pod."""

from collections.abc import Iterator

import jsonpatch

from kube.annotations import EVICT, THROTTLE, WEIGHT_PREFIX
from kube.gate import BUDGET_GATE, DEFAULT_SCHEDULER, gates_of
from kube.objects import Json, annotations_of, dig
from kube.resizing import TOKEN_MILLICORES
from kube.selectors import PREFERRED, NodeTerm, required_node_terms
from kube.taints import tolerations_of

# The API server gives every pod these, with or without Berth.
_KUBERNETES_OWN = [
    f"tolerate node.kubernetes.io/{key}:NoExecute" for key in ("not-ready", "unreachable")
]


def patched(pod: Json, patch: list[Json]) -> Json:
    result: Json = jsonpatch.apply_patch(pod, patch)
    return result


def additions(before: Json, after: Json) -> list[str]:
    had = {*phrases_of(before), *_KUBERNETES_OWN}
    return [phrase for phrase in dict.fromkeys(phrases_of(after)) if phrase not in had]


def would_add(pod: Json, patch: list[Json]) -> list[str]:
    """A patch, as audit mode's warnings."""
    if not patch:
        return []
    phrases = additions(pod, patched(pod, patch)) or ["node affinity"]
    return [f"Berth would add: {phrase}" for phrase in phrases]


def phrases_of(pod: Json) -> Iterator[str]:
    spec = pod.get("spec") or {}
    terms = [(*term.labels, *term.fields) for term in required_node_terms(spec) or ()]
    in_every_term = set.intersection(*[set(term) for term in terms if term] or [set()])
    for term in terms:
        for requirement in term:
            yield f"{'require' if requirement in in_every_term else 'accept'} {requirement}"
    for entry in dig(spec, "affinity", "nodeAffinity", PREFERRED) or ():
        preference = NodeTerm.parse(entry.get("preference"))
        yield f"prefer {' and '.join(map(str, (*preference.labels, *preference.fields)))}"
    for key, operator, value, effect in tolerations_of(spec):
        taint = f"{key}={value}" if operator == "Equal" else key or "everything"
        yield f"tolerate {taint}:{effect}" if effect else f"tolerate {taint}"
    for constraint in spec.get("topologySpreadConstraints") or ():
        yield f"spread over {constraint.get('topologyKey')}"
    yield f"scheduler {spec.get('schedulerName') or DEFAULT_SCHEDULER}"
    if BUDGET_GATE in gates_of(spec):
        yield f"gate {BUDGET_GATE}"
    for key, text in annotations_of(pod).items():
        if key.startswith(WEIGHT_PREFIX):
            yield f"weight {key.removeprefix(WEIGHT_PREFIX)}={text}"
        elif key in (EVICT, THROTTLE):
            yield f"{key}: {text}"
    containers = spec.get("containers")
    for container in containers if isinstance(containers, list) else ():
        if dig(container, "resources", "requests", "cpu") == f"{TOKEN_MILLICORES}m":
            yield f"request {TOKEN_MILLICORES}m of CPU"
