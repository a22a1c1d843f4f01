"""Taints and tolerations, as hashable values."""

from typing import NamedTuple

from kube.objects import Json


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @classmethod
    def parse(cls, taint: Json) -> "Taint":
        return cls(taint["key"], taint.get("value") or "", taint["effect"])


class Toleration(NamedTuple):
    """An empty key or effect is a wildcard."""

    key: str
    operator: str
    value: str
    effect: str

    @classmethod
    def parse(cls, toleration: Json) -> "Toleration":
        return cls(
            toleration.get("key") or "",
            toleration.get("operator") or "Equal",
            toleration.get("value") or "",
            toleration.get("effect") or "",
        )

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or (self.operator, self.value) == ("Equal", taint.value))
        )


def tolerations_of(spec: Json) -> tuple[Toleration, ...]:
    return tuple(Toleration.parse(entry) for entry in spec.get("tolerations") or ())
