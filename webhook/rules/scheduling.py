"""Who places a pod: Berth's scheduler, or another behind Berth's gate."""

from dataclasses import dataclass

from kube.annotations import GANG, GANG_SIZE, GATE
from kube.gangs import MOST_MEMBERS, parse_size
from kube.gate import BUDGET_GATE, DEFAULT_SCHEDULER, beyond_the_scheduler, gates_of
from kube.objects import Json, annotations_of, controller_of
from runtime.errors import quote
from webhook.rules.model import Settings, Verdict
from webhook.rules.patch import Patch
from webhook.rules.wishes import Wish, Wishes

NODE_IS_NAMED = "spec.nodeName already chooses the node. Remove one of the two."
DAEMONS_HAVE_NODES = "a DaemonSet's pods already have their nodes."
_DAEMONS = f"{DAEMONS_HAVE_NODES} Remove the annotation."
_NO_GATE = "the gate is switched off in this install. Set the chart's scheduler.gate: true."


@dataclass(kw_only=True)
class Scheduling:
    pod: Json
    settings: Settings
    patch: Patch
    verdict: Verdict
    is_daemon: bool
    is_false_daemon: bool
    """Anyone can name a DaemonSet as an owner, and that is no way around the gate."""

    def __post_init__(self) -> None:
        self._spec: Json = self.pod.get("spec") or {}
        # The API server fills the default in before any webhook, so that is no choice at all.
        self._scheduler = self._spec.get("schedulerName") or DEFAULT_SCHEDULER

    def apply(self, askers: list[Wish], gate: Wish | None) -> None:
        """`askers` ask for Berth's scheduler."""
        is_berths = self._scheduler == self.settings.scheduler_name
        takes_the_gate = self.settings.leaves_binding or beyond_the_scheduler(self._spec)
        can_wait = not (self.is_daemon or self._spec.get("nodeName"))
        if takes_the_gate and can_wait and self.settings.has_gate and (askers or is_berths):
            if is_berths:
                self.patch.set(("spec", "schedulerName"), DEFAULT_SCHEDULER)
            self._add_the_gate()
            return
        is_berths = is_berths or self._name_berths(askers)
        if gate and not (is_berths and can_wait):
            self._gate(gate)

    def _name_berths(self, askers: list[Wish]) -> bool:
        wanted = self.settings.scheduler_name
        if not askers:
            return False
        obstacle = None
        if self._spec.get("nodeName"):
            obstacle = NODE_IS_NAMED
        if self.is_daemon:  # A node's exporter would wait for the sample that it is to supply.
            obstacle = _DAEMONS
        if self._scheduler != DEFAULT_SCHEDULER:
            obstacle = f"spec.schedulerName is {quote(self._scheduler)}. Remove one of the two."
        if obstacle is None:
            self.patch.set(("spec", "schedulerName"), wanted)
        elif asker := next((wish for wish in askers if wish.is_own), None):
            self.verdict.warnings.append(f"{asker} does not select {wanted}: {obstacle}")
        return obstacle is None

    def _gate(self, wish: Wish) -> None:
        if not self.settings.has_gate:
            self.verdict.warnings.append(f"{wish} has no effect: {_NO_GATE}")
        elif node := self._spec.get("nodeName"):
            self._pass_with_a_node(wish, node)
        elif self.is_false_daemon or not self.is_daemon:
            self._add_the_gate()
        elif wish.is_own:
            self.verdict.warnings.append(f"{wish} has no effect: {_DAEMONS}")

    def _pass_with_a_node(self, wish: Wish, node: str) -> None:
        remedy = "Use a nodeSelector on kubernetes.io/hostname instead."
        subject = f"spec.nodeName: {quote(node)}"
        if self.settings.require_grant and not wish.is_own:
            self.verdict.denials.append(f"{subject} is not allowed: it skips {wish}. {remedy}")
        else:
            self.verdict.warnings.append(
                f"{subject} skips {wish}. The pod is counted, but is not held. {remedy}"
            )

    def _add_the_gate(self) -> None:
        if BUDGET_GATE not in gates_of(self._spec):
            self.patch.extend(("spec", "schedulingGates"), [{"name": BUDGET_GATE}])


def gate_wish(wishes: Wishes, verdict: Verdict) -> Wish | None:
    """A namespace's "true" is no default: no pod can decline it."""
    own = wishes.get(GATE)
    of_the_namespace = wishes.default(GATE)
    if of_the_namespace and of_the_namespace.value == "true":
        if own and own.value == "false":
            verdict.warnings.append(f"{own} has no effect beside {of_the_namespace}. Remove it.")
        return of_the_namespace
    return own if own and own.value == "true" else None


def check_gang(pod: Json, verdict: Verdict, *, is_template: bool) -> None:
    annotations = annotations_of(pod)
    name = annotations.get(GANG, "").strip()
    if GANG_SIZE not in annotations:
        if GANG in annotations:
            wish = Wish(GANG, annotations[GANG])
            verdict.denials.append(f'{wish} has no size. Add one, like {GANG_SIZE}: "4".')
        return
    wish = Wish(GANG_SIZE, annotations[GANG_SIZE])
    if parse_size(wish.value) is None:
        verdict.denials.append(f"{wish} is no size. Use a whole number from 1 to {MOST_MEMBERS}.")
    elif not (name or is_template or controller_of(pod)):
        verdict.denials.append(f"{wish} names no gang, as the pod has no controller. Add {GANG}.")
