"""The cycle's last step: turning each outcome into a change of state, and into commands."""

from kube.annotations import unknown_weights
from scheduler.commands import Bind, BindVolumes, Preempt, Release, ReportAttempts
from scheduler.placement import gating, preemption
from scheduler.placement.choosing import Choice
from scheduler.placement.rules import late_binding
from scheduler.placement.victims import Candidate
from scheduler.queue import statuses
from scheduler.queue.lifecycle import Lifecycle
from scheduler.queue.line import Line
from scheduler.queue.ordering import SignatureGroup
from scheduler.queue.queued_pod import QueuedPod, State
from scheduler.queue.waits import Cause, Reason, Wait
from scoring.model.refusals import AwaitingVolumes
from scoring.model.snapshot import Snapshot


def assume(pods: Lifecycle, choice: Choice) -> None:
    """From now the pod holds room on its node, and is in flight there."""
    queued = choice.queued
    if queued.pod.at_the_gate:
        release(pods, queued, gating.release_of(choice, pods.cluster), choice.snapshot)
        return
    pod = queued.pod
    node = choice.node
    snapshot = choice.snapshot
    plan = tuple(late_binding.plan(pod, pods.cluster, node)) if pod.volumes else ()
    snapshot.assume(choice.demand, choice.column)

    write: Bind | BindVolumes
    if plan:
        pods.enter(queued, State.WRITING_VOLUMES, node, plan)
        queued.wait = Wait(reason=Reason(Cause.VOLUMES), refusal=AwaitingVolumes(node))
        queued.told = queued.wait.condition
        queued.told_at = queued.since
        write = BindVolumes(pod=pod, node=node, decision=choice.decision, plan=plan)
    else:
        pods.enter(queued, State.BINDING, node)
        queued.wait = None
        queued.told = None
        snapshot.cooldown_left = snapshot.criteria.cooldown
        warnings = tuple(unknown_weights(pod.weights, snapshot.criteria.metrics))
        write = Bind(pod=pod, node=node, decision=choice.decision, warnings=warnings)
    pods.sync_status(queued)
    pods.commands.append(write)


def release(pods: Lifecycle, queued: QueuedPod, command: Release, snapshot: Snapshot) -> None:
    """From now the pod is in flight wherever it is charged, until its own scheduler binds it."""
    released = command.released
    if released is None:
        pods.enter(queued, State.RELEASING)
    else:
        for node in (released.node, *released.also_at):
            snapshot.assume(snapshot.demand_of(queued.pod), snapshot.criteria.columns[node])
        pods.enter(queued, State.RELEASING, released.node, also_at=released.also_at)
        pods.ledger.start_cooldown(snapshot.now)
        snapshot.cooldown_left = snapshot.criteria.cooldown
    pods.sync_status(queued)
    pods.commands.append(command)


def preempt(pods: Lifecycle, queued: QueuedPod, found: Candidate) -> None:
    node = pods.cluster.nodes.names[found.slot]
    # As in kube-scheduler, less important pods lose their nomination to that node.
    for rival in list(pods.in_state[State.NOMINATED]):
        if rival.node == node and rival.pod.priority < queued.pod.priority:
            pods.enqueue(rival)
    victims = (*found.victims, *found.leaving)
    pods.enter(queued, State.PREEMPTING, node)
    queued.victims = victims
    pods.commands += statuses.tell(queued, preemption.awaiting(node), queued.since)
    pods.commands.append(Preempt(pod=queued.pod, node=node, victims=victims))


def tell_all(pods: Lifecycle, alike: SignatureGroup, wait: Wait, now: float, line: Line) -> None:
    untold = [queued for queued in alike.members if queued.wait is not wait]
    for queued in untold:
        pods.commands += statuses.tell(queued, wait, now, line)
    if wait.reason.cause is not Cause.COOLDOWN:  # Such a pod's turn has yet to come.
        pods.commands.append(ReportAttempts(reason=wait.condition.reason, count=len(untold)))
    alike.has_untold = False
