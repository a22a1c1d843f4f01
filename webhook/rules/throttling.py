"""Making a pod that may be throttled resizable, and warning where it cannot be."""

from kube.annotations import throttle_share
from kube.objects import Json
from kube.resizing import TOKEN_MILLICORES, Obstacle, obstacle_in_the_spec
from runtime.shape import check_shape
from webhook.rules.model import Verdict
from webhook.rules.patch import Patch
from webhook.rules.shape import RESIZABLE_SPEC
from webhook.rules.wishes import Wish


def make_resizable(wish: Wish, pod: Json, patch: Patch, verdict: Verdict) -> None:
    if throttle_share(wish.value) is None:
        return
    spec = pod.get("spec") or {}
    check_shape(spec, RESIZABLE_SPEC, ("spec",))
    obstacle = obstacle_in_the_spec(pod)
    if obstacle is Obstacle.BEST_EFFORT:
        for at in range(len(spec.get("containers") or ())):
            request = ("spec", "containers", at, "resources", "requests", "cpu")
            patch.set(request, f"{TOKEN_MILLICORES}m")
    elif obstacle and wish.is_own:
        verdict.warnings.append(f"{wish} has no effect, since the pod {obstacle.value}.")
