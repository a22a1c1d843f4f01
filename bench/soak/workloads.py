"""The Deployments and Jobs that ask for power: together, more than there is."""

import random
from typing import NamedTuple

import msgspec

from bench.soak.loads import Load
from berth.sandbox import objects
from kube.annotations import GANG_SIZE, GATE, SCHEDULE, THROTTLE
from kube.objects import Json

NAMESPACE = "soak"
IMPORTANT = "important"
"""A PriorityClass, whose pods get their room from the others."""

# Both are within Berth's warm-up, which is the longest that it promises to wait for a load.
_LATE_BY = 8.0
_RAMPS_FOR = 12.0
# Most far outlast the warm-up. Otherwise half of each budget is in flight, and it never fills.
_JOB_POD_SECONDS = (15, 120)
_JOB_SIZES = (2, 3, 4, 6)
_THROTTLED_TO = "40%"
_KEPT_WHEN_DONE_SECONDS = 10
_IGNORE_DISRUPTIONS = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}


class Workload(NamedTuple):
    name: str
    load: Load
    request: str | None
    """Of CPU."""
    is_gated: bool = False
    """Then kube-scheduler binds it, and otherwise Berth does."""
    may_be_throttled: bool = False
    is_important: bool = False
    is_a_gang: bool = False
    ignores_disruptions: bool = False


DEPLOYMENTS = (
    Workload("web", load=Load(cores=1), request="1", is_important=True),
    Workload(
        "render", load=Load(cores=2, ramps_for=_RAMPS_FOR), request="2", may_be_throttled=True
    ),
    Workload("encode", load=Load(cores=2), request="2", is_gated=True, may_be_throttled=True),
    Workload("cache", load=Load(cores=1, late_by=_LATE_BY), request=None, is_gated=True),
)
# At their most they draw 360 W, so all of them fit once the supply is back.
REPLICAS = (2, 6)
JOBS = (
    Workload("prompt", load=Load(cores=2), request="2"),
    Workload("late", load=Load(cores=3, late_by=_LATE_BY), request="3", ignores_disruptions=True),
    Workload("ramping", load=Load(cores=2, ramps_for=_RAMPS_FOR), request="2", is_gated=True),
    Workload("unsized", load=Load(cores=1.5), request=None),
    Workload(
        "modest",
        load=Load(cores=1, late_by=_LATE_BY),
        request="2",
        is_gated=True,
        may_be_throttled=True,
    ),
    Workload("pliant", load=Load(cores=3), request="3", may_be_throttled=True),
    Workload("gang", load=Load(cores=2, late_by=_LATE_BY), request="2", is_a_gang=True),
    Workload(
        "gated-gang",
        load=Load(cores=2, ramps_for=_RAMPS_FOR),
        request="2",
        is_gated=True,
        is_a_gang=True,
    ),
)


def deployment(kind: Workload) -> Json:
    fewest, _ = REPLICAS
    spec = {
        "replicas": fewest,
        "selector": {"matchLabels": {"app": kind.name}},
        "template": _template(kind, kind.load),
    }
    return {"metadata": {"name": kind.name}, "spec": spec}


def random_job(number: int, rng: random.Random) -> Json:
    kind = rng.choice(JOBS)
    size = rng.choice(_JOB_SIZES)
    load = msgspec.structs.replace(kind.load, runs_for=rng.randint(*_JOB_POD_SECONDS))
    template = _template(kind, load)
    template["spec"]["restartPolicy"] = "Never"
    if kind.is_a_gang:
        template["metadata"]["annotations"][GANG_SIZE] = str(size)
    spec: Json = {
        "parallelism": size,
        "completions": size,
        "ttlSecondsAfterFinished": _KEPT_WHEN_DONE_SECONDS,
        "template": template,
    }
    if kind.ignores_disruptions:
        spec["podFailurePolicy"] = {"rules": [_IGNORE_DISRUPTIONS]}
    return {"metadata": {"name": f"{kind.name}-{number}"}, "spec": spec}


def _template(kind: Workload, load: Load) -> Json:
    annotations = load.as_annotations()
    annotations[GATE if kind.is_gated else SCHEDULE] = "true"
    if kind.may_be_throttled:
        annotations[THROTTLE] = _THROTTLED_TO
    requests = {"cpu": kind.request} if kind.request else {}
    spec: Json = {"containers": [objects.container(requests=requests, image=kind.name)]}
    if kind.is_important:
        spec["priorityClassName"] = IMPORTANT
    return {"metadata": {"labels": {"app": kind.name}, "annotations": annotations}, "spec": spec}
