"""Admission for any object that is a pod or holds a pod template."""

import functools
from dataclasses import dataclass
from typing import Any

from kube.annotations import is_berths
from kube.objects import Json, annotations_of, dig
from runtime.errors import format_path, quote
from runtime.shape import check_shape
from webhook.rules.admission import Context, admit
from webhook.rules.model import Verdict
from webhook.rules.patch import Path
from webhook.rules.shape import with_pod_at

_TEMPLATE = ("spec", "template")
_POD_PATHS = {
    ("", "Pod"): (),
    ("", "PodTemplate"): ("template",),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
    ("batch", "Job"): _TEMPLATE,
}


def pod_path(group: str, kind: str) -> tuple[str, ...] | None:
    """Where objects of this kind keep their pod; None if they have none."""
    return _POD_PATHS.get((group, kind))


def kinds_in(group: str) -> list[str]:
    return [kind for its_group, kind in _POD_PATHS if its_group == group]


@dataclass(frozen=True)
class Workload:
    kind: str
    obj: Json
    path: Path
    scheduler: str | None = None
    """What its operator gives the pods whose template names none."""

    def __post_init__(self) -> None:
        if self.path in _POD_PATHS.values():
            check_shape(self.obj, with_pod_at(self.path))
        else:
            check_shape({"metadata": self.obj.get("metadata")}, with_pod_at(()))
            check_shape(self.pod, with_pod_at(()), self.path)

    @property
    def pod(self) -> Json | None:
        """None for a fragment without a template, such as a kustomize patch."""
        pod: Json | None = functools.reduce(_step, self.path, self.obj)
        return pod

    def admit(self, context: Context, *, into_template: bool = False) -> Verdict:
        """Judge its pods as the webhook will, or with the patch going `into_template`."""
        if self.pod is None:
            return Verdict()
        is_daemon_set = self.kind == "DaemonSet"
        verdict = admit(
            self._with_its_scheduler(self.pod),
            context,
            is_template=bool(self.path),
            of_daemon_set=is_daemon_set,
            into_template=into_template,
        )
        if self.path:
            template = format_path(self.path)
            verdict.denials = [f"in {template}, {denial}" for denial in verdict.denials]
            verdict.warnings += [
                f"annotation {quote(key)} has no effect on the {self.kind} itself. "
                f"Move it to {template}.metadata.annotations."
                for key in self._misplaced_keys(annotations_of(self.pod))
            ]
        return verdict

    def _with_its_scheduler(self, pod: Json) -> Json:
        spec = pod.get("spec")
        if not self.scheduler or dig(spec, "schedulerName"):
            return pod
        return {**pod, "spec": {**(spec or {}), "schedulerName": self.scheduler}}

    def _misplaced_keys(self, on_template: dict[str, str]) -> list[str]:
        """Berth's keys on the objects around the template. Of a custom kind, only on the top."""
        levels = len(self.path) if self.path in _POD_PATHS.values() else 1
        misplaced = []
        outer = self.obj
        for step in self.path[:levels]:
            for key, value in annotations_of(outer).items():
                if is_berths(key) and on_template.get(key) != value:
                    misplaced.append(key)
            outer = _step(outer, step)
        return list(dict.fromkeys(misplaced))


def _step(value: Any, step: str | int) -> Any:
    return value[step] if isinstance(step, int) else dig(value, step)
