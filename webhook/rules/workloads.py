"""Admission for any built-in object that is a pod or holds a pod template."""

from dataclasses import dataclass

from kube.annotations import is_berths
from kube.objects import Json, annotations_of, dig
from runtime.errors import quote
from runtime.shape import check_shape
from webhook.rules.admission import Context, admit
from webhook.rules.model import Verdict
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
    path: tuple[str, ...]

    def __post_init__(self) -> None:
        check_shape(self.obj, with_pod_at(self.path))

    @property
    def pod(self) -> Json | None:
        """None for a fragment without a template, such as a kustomize patch."""
        pod: Json | None = dig(self.obj, *self.path)
        return pod

    def admit(self, context: Context, *, into_template: bool = False) -> Verdict:
        """Judge its pods as the webhook will, or with the patch going `into_template`."""
        if self.pod is None:
            return Verdict()
        for_daemon_set = self.kind == "DaemonSet" and not into_template
        verdict = admit(self.pod, context, for_daemon_set=for_daemon_set)
        if self.path:
            template = ".".join(self.path)
            verdict.denials = [f"in {template}, {denial}" for denial in verdict.denials]
            verdict.warnings += [
                f"annotation {quote(key)} has no effect on the {self.kind} itself. "
                f"Move it to {template}.metadata.annotations."
                for key in self._misplaced_keys(annotations_of(self.pod))
            ]
        return verdict

    def _misplaced_keys(self, on_template: dict[str, str]) -> dict[str, None]:
        return {
            key: None
            for depth in range(len(self.path))
            for key, value in annotations_of(dig(self.obj, *self.path[:depth])).items()
            if is_berths(key) and on_template.get(key) != value
        }
