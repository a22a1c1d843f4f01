"""A namespace's Pergola annotations bind its pods, because a toleration opens a dedicated node."""

from collections.abc import Iterator, Mapping

from kube.annotations import BUILD, PROJECT, STAGE, STAGE_TYPE, normalised
from kube.objects import Json
from kube.taints import Toleration, tolerations_of
from runtime.errors import quote
from webhook.rules.model import Namespace
from webhook.rules.pergola import ANY_STAGE_TYPE
from webhook.rules.wishes import Wish

_PINNABLE = (PROJECT, STAGE, STAGE_TYPE)


class Pins:
    def __init__(self, namespace: Namespace, *, require_grant: bool) -> None:
        self._name = namespace.name
        given = {
            key: normalised(key, namespace.annotations[key])
            for key in (*_PINNABLE, BUILD)
            if key in namespace.annotations
        }
        # Each bound key's one permitted value; None where the key is not granted at all.
        self._permitted: dict[str, str | None] = {
            key: given.get(key) for key in _PINNABLE if key in given or require_grant
        }
        if require_grant and given.get(BUILD) not in ("true", "allowed"):
            self._permitted[BUILD] = None

    @property
    def _namespace(self) -> str:
        return f"namespace {quote(self._name)}"

    def broken_by(
        self, annotations: Mapping[str, str], spec: Json, *, from_node: bool
    ) -> Iterator[str]:
        if not self._permitted:
            return
        for key, permitted in self._permitted.items():
            if key in annotations:
                value = normalised(key, annotations[key])
                if value != permitted and (key, value) != (BUILD, "false"):
                    yield f"{Wish(key, annotations[key])} is not allowed: {self._rule(key)}"
        for toleration in tolerations_of(spec):
            yield from self._broken_by_toleration(toleration)
        if spec.get("nodeName") and not from_node:
            yield (
                f"spec.nodeName: {quote(spec['nodeName'])} is not allowed: it skips the taints "
                f"that keep {self._namespace} off dedicated nodes. "
                "Use a nodeSelector on kubernetes.io/hostname instead."
            )

    def _broken_by_toleration(self, toleration: Toleration) -> Iterator[str]:
        key, operator, value, effect = toleration
        scope = f" for {quote(effect)}" if effect else ""
        if not key:
            yield (
                f"spec.tolerations: one with no key{scope} is not allowed: it opens every "
                f"dedicated node to {self._namespace}. Name the keys that the pod needs."
            )
        elif key in self._permitted:
            permitted = {self._permitted[key], ANY_STAGE_TYPE if key == STAGE_TYPE else None}
            if operator != "Equal" or value not in permitted:
                what = f"{key}={quote(value)}" if operator == "Equal" else f"{key} with any value"
                yield f"spec.tolerations: {what}{scope} is not allowed: {self._rule(key)}"

    def _rule(self, key: str) -> str:
        if (value := self._permitted[key]) is not None:
            return f"{self._namespace} pins {key} to {quote(value)}. Use that value, or remove it."
        grant = f"{key}: allowed" if key == BUILD else key
        return (
            f"{self._namespace} does not grant {key}. "
            f"Remove it, or have the namespace annotated with {grant}."
        )
