"""Pergola's projects, stages and builds, as tolerations."""

from kube.annotations import BUILD, PROJECT, STAGE, STAGE_TYPE
from kube.objects import Json
from webhook.rules.model import Placement, Verdict
from webhook.rules.wishes import Wishes

ANY_STAGE_TYPE = "any"


def dedication_placement(wishes: Wishes, verdict: Verdict) -> Placement | None:
    project, stage, stage_type, build = map(wishes.get, (PROJECT, STAGE, STAGE_TYPE, BUILD))
    if build and build.value != "true":
        build = None
    if not wishes.has(PROJECT):
        verdict.denials += [
            f"{wish} needs a project. Add the annotation {PROJECT}."
            for wish in (stage, stage_type, build)
            if wish
        ]
    if project is None:
        return None
    tolerations = [_tolerate(PROJECT, project.value)]
    if build:
        tolerations.append({"key": BUILD, "operator": "Exists"})
    else:
        tolerations += [_tolerate(wish.key, wish.value) for wish in (stage, stage_type) if wish]
        tolerations.append(_tolerate(STAGE_TYPE, ANY_STAGE_TYPE))
    return Placement(str(project), is_own=project.is_own, tolerations=tolerations)


def _tolerate(key: str, value: str) -> Json:
    # With no effect named, it covers NoSchedule and NoExecute.
    return {"key": key, "operator": "Equal", "value": value}
