"""The real engine and the scorer's state, with no server, on a clock that the test controls."""

import contextlib
import copy

import msgspec

from berth.sandbox import objects
from kube.annotations import SUSPENDED, THROTTLED
from kube.gate import BUDGET_GATE, released_of
from kube.objects import FIELD_MANAGER, format_time, key_of
from kube.throttled import resources_of
from scheduler.cache import nodes
from scheduler.cache.pods import parse_pending, parse_with_rejections
from scheduler.cache.sources import DISRUPTION_BUDGETS, JOBS, SOURCES
from scheduler.commands import (
    Bind,
    BindVolumes,
    Direction,
    Preempt,
    Release,
    ReportBreach,
    ReportWaiting,
    Resizes,
    Resume,
    SetStatus,
    Shed,
)
from scheduler.engine import Engine, take_turn
from scheduler.placement.decision import encoded
from scheduler.queue.queued_pod import State
from scheduler.writes.releasing import release_of
from scoring.model import fleet, wire
from scoring.model.ledger import Ledger
from scoring.model.pod_info import parse_bound_pod
from scoring.model.statement import MOST_BYTES_ON_A_LEASE, Statement
from scoring.model.wording import without_figures
from scoring.server.leader import LeadersAccounts
from tests.support.snapshots import config_of, result_of, state_of

EPOCH = 1_800_000_000
GATED = {"schedulerName": "default-scheduler", "schedulingGates": [{"name": BUDGET_GATE}]}


def stored(obj, uid="uid", created=EPOCH):
    times = {"resourceVersion": "1", "creationTimestamp": format_time(created)}
    obj["metadata"] |= {"namespace": "ns", "uid": uid, **times}
    return obj


class Rig:
    """Binds land at once, unless `lands` is cleared."""

    scorer_sees_pods = False

    def __init__(self, *names, config=None, preempts=False, **values):
        self.now, self.lands, self.is_scorer_up = float(EPOCH), True, True
        self.pods, self.started, self.unlanded, self.events, self.conditions = {}, [], [], [], []
        self.scorer = state_of(config or config_of(), [])
        self._publication, self.victims = None, []
        self.journal, self.refuses = "", set()
        self.changes_unseen = set()
        """The pods whose resizes meet a conflict."""
        self.evicted, self.notes, self.breaches, self.decisions = [], [], [], []
        self.releases, self.namespaces = {}, {}
        self.jobs, self.suspended, self.resizes = {}, [], []
        self.engine = self._new_engine()
        self.engine.allow_preemption(preempts)
        for name in names:
            self.node(name)
        self.measure(**values)

    def node(self, name, labels=None, *, status=None, **fields):
        node = objects.node(name, labels, **fields)
        node["status"] |= status or {}
        self.engine.cluster.set_node(name, nodes.Node.parse(node))
        self.scorer.set_node(name, fleet.Node.parse(node))

    def delete_node(self, name):
        self.engine.cluster.set_node(name, None)
        self.scorer.set_node(name, None)

    def measure(self, **values):
        results = {query: result_of(value) for query, value in values.items()}
        self.scorer.set_results(self.scorer.config, results)

    def add(
        self, name, uid=None, *, owner=None, workload=None, status=None, namespace="ns", **fields
    ):
        pod = objects.pod(name, **{"schedulerName": "berth", **fields})
        if owner:
            reference = {"kind": owner, "name": workload or "owner", "uid": workload or owner}
            pod["metadata"]["ownerReferences"] = [{**reference, "controller": True}]
        if status:
            pod["status"] = status
        self.pods[name] = stored(pod, uid or name, self.now)
        self.namespaces[name] = pod["metadata"]["namespace"] = namespace
        self.show(name)

    def job(self, name, spec=None, **metadata):
        """Its pods have it as their `workload`."""
        job = {"metadata": {"name": name, **metadata}, "spec": spec or {}}
        self.jobs[name] = stored(job, uid=name)
        self.store("jobs", job)

    def see(self, *arguments, **fields):
        self.add(*arguments, **fields)
        self.run()

    def show(self, name):
        pod = self.pods.get(name)
        key = f"{self.namespaces.get(name, 'ns')}/{name}"
        self.engine.pods.on_pod(key, pod and parse_with_rejections(pod, "berth"))
        if self.scorer_sees_pods:
            self.scorer.set_pod(key, pod and parse_bound_pod(pod), self.now)

    def end(self, name):
        del self.pods[name]
        self.show(name)

    def start(self, name):
        running = {"phase": "Running", "startTime": format_time(self.now)}
        self.pods[name].setdefault("status", {}).update(running)
        self.show(name)

    def land(self, entry):
        self.unlanded.remove(entry)
        node, state = entry.node, entry.state
        if state is State.PREEMPTING:
            self.nominate(entry.pod.name, node)
            for victim in entry.victims:
                self.preempt(victim.name)
        self.engine.pods.on_written(entry.pod, None)
        if state is State.BINDING:
            self.bind(entry.pod.name, node)
        if state is State.RELEASING:
            self.release(entry.pod.name)

    def bind(self, name, node):
        bound = {"type": "PodScheduled", "lastTransitionTime": format_time(self.now)}
        self.pods[name]["spec"]["nodeName"] = node
        self.pods[name]["status"] = {"conditions": [bound]}
        self.show(name)

    def release(self, name):
        """Apply the last release that was written for it, as the API server would."""
        patch = self.releases[name]
        pod = self.pods[name]
        annotations = (pod["metadata"].get("annotations") or {}) | patch["metadata"]["annotations"]
        pod["metadata"]["annotations"] = {key: it for key, it in annotations.items() if it}
        spec = pod["spec"]
        spec["schedulingGates"] = []
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | patch["spec"].get("nodeSelector", {})
        if "affinity" in patch["spec"]:
            own = spec.get("affinity", {})
            merged = own.get("nodeAffinity", {}) | patch["spec"]["affinity"]["nodeAffinity"]
            spec["affinity"] = own | {"nodeAffinity": merged}
        self.show(name)

    def released(self):
        """Where each pod that has passed the gate was charged, if anywhere."""
        passed = (name for name in self.releases.keys() & self.pods.keys())
        return {
            name: getattr(released_of(self.pods[name]), "node", None)
            for name in passed
            if not self.pods[name]["spec"].get("schedulingGates")
        }

    def allowed_nodes(self, name):
        """By its nodeSelector and its node affinity."""
        needs = parse_pending(self.pods[name]).needs
        table = self.engine.cluster.nodes
        allowed = table.meeting(needs.node_selector) & table.matching_any(needs.node_terms)
        return {table.names[slot] for slot in allowed.nonzero()[0]}

    def nominate(self, name, node):
        self.pods[name].setdefault("status", {})["nominatedNodeName"] = node
        self.show(name)

    def preempt(self, name):
        """A bound victim lingers until the test ends it."""
        if (pod := self.pods.get(name)) and "deletionTimestamp" not in pod["metadata"]:
            self.victims.append(name)
            mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
            pod["metadata"]["deletionTimestamp"] = format_time(self.now)
            pod.setdefault("status", {}).setdefault("conditions", []).append(mark)
            (self.show if "nodeName" in pod["spec"] else self.end)(name)

    def fail_over(self, *, preempts=True):
        """A new leader, which knows only what the API server does."""
        table, self.unlanded = self.engine.cluster.nodes, []
        self.engine = self._new_engine()
        self.engine.allow_preemption(preempts)
        for slot, node in table.nodes.items():
            self.engine.cluster.set_node(table.names[slot], node)
        for name in self.pods:
            self.show(name)
        for job in self.jobs.values():
            self.store("jobs", job)

    def store(self, kind, obj):
        sources = (*SOURCES, DISRUPTION_BUDGETS, JOBS)
        [source] = [each for each in sources if each.path.endswith(f"/{kind}")]
        source.store(self.engine.cluster, key_of(obj), source.parse(obj))

    def nominations(self):
        return {
            pod.name: node
            for node, pods in self.engine.cluster.nominated_on.items()
            for pod in pods.values()
        }

    def run(self, seconds=0.0):
        until = self.now + seconds
        while True:
            wait = take_turn(self.engine, self._fetch, self._write)
            if self.lands and self.unlanded:
                for entry in list(self.unlanded):
                    self.land(entry)
            elif self.now + wait <= until:
                self.now += wait
            else:
                self.now = until
                return

    def bound(self):
        return {
            name: pod["spec"]["nodeName"]
            for name, pod in self.pods.items()
            if "nodeName" in pod["spec"]
        }

    def said(self, name):
        """Why it waits, without the figures."""
        told = self.said_in_full(name)
        return told and told._replace(message=without_figures(told.message))

    def said_in_full(self, name):
        return self.engine.pods.pending[f"{self.namespaces.get(name, 'ns')}/{name}"].told

    def statement(self):
        return self.engine.statement(self._fetch(), leader="rig", made_at=self.now)

    def leaders_snapshot(self, asking=None, statement=None):
        """As a standby's scorer has it, which sees the bound pods and the leader's statement."""
        text = (statement or self.statement()).encode(MOST_BYTES_ON_A_LEASE)
        leader, ledger = LeadersAccounts(lambda: self.now), Ledger("berth")
        leader.receive(msgspec.json.decode(text, type=Statement), good_for=15)
        for name, pod in self.pods.items():
            ledger.set(f"ns/{name}", parse_bound_pod(pod), self.now)
        return leader.snapshot(self.scorer.publication(self.now), ledger, self.now, asking)

    def _shed(self, command):
        """An evicted pod lingers until the test ends it."""
        self.journal = command.checkpoint
        refusals = [
            "it was refused" if each.pod.name in self.refuses else None
            for each in command.evictions
        ]
        for each, refusal in zip(command.evictions, refusals, strict=True):
            if not refusal:
                if each.suspends and each.suspends.name not in self.suspended:
                    self.suspended.append(each.suspends.name)
                    self._annotate_job(each.suspends.name, {SUSPENDED: each.note})
                self.evicted.append(name := each.pod.name)
                self.notes.append(each.note)
                self.pods[name]["metadata"]["deletionTimestamp"] = format_time(self.now)
                self.show(name)
        self.engine.shedder.on_written(refusals, self.now)

    def _annotate_job(self, name, annotations):
        self.jobs[name]["metadata"]["annotations"] = annotations
        self.jobs[name]["spec"]["suspend"] = bool(annotations)
        self.store("jobs", self.jobs[name])

    def _resize(self, resize):
        name = resize.pod.name
        if name in self.refuses:
            self.engine.shedder.on_resizes_refused([(resize, "it was refused")], self.now)
            return
        if name in self.changes_unseen:
            self.engine.shedder.on_resizes_put_off([(resize, "it has changed")], self.now)
            return
        self.resizes.append((self.now, name, resize.direction))
        pod = self.pods[name]
        annotations = pod["metadata"]["annotations"] = dict(
            pod["metadata"].get("annotations") or {}
        )
        if resize.new_record:
            annotations[THROTTLED] = msgspec.json.encode(resize.new_record).decode()
        for container in pod["spec"]["containers"] if resize.sizes else ():
            own = container.get("resources") or {}
            changed = resources_of(resize.sizes[container["name"]]).items()
            container["resources"] = {kind: (own.get(kind) or {}) | cpu for kind, cpu in changed}
        if resize.sizes:
            noted = {
                "manager": FIELD_MANAGER,
                "subresource": "resize",
                "time": format_time(self.now),
            }
            pod["metadata"]["managedFields"] = [noted]
        if resize.direction is Direction.RESTORE:
            del annotations[THROTTLED]
        self.show(name)

    def _clock(self):
        return self.now

    def _new_engine(self):
        engine = Engine("berth", self._clock)
        with contextlib.suppress(ValueError):  # As the real writer does, which logs it.
            engine.shedder.recall(self.journal)
        return engine

    def _fetch(self):
        if not self.is_scorer_up:
            return None
        sent = wire.encode(self.scorer.publication(self.now), wire.versions_of(self._publication))
        self._publication = wire.decode(sent, self._publication)
        return self._publication

    def before_write(self, entry):
        """For a test to replace."""

    def _write(self, command):
        match command:
            case Bind() | BindVolumes() | Preempt():
                entry = self.engine.pods.find(command.pod)
                if not isinstance(command, Preempt):
                    self.decisions.append(encoded(command.decision))
                self.before_write(entry)
                self.started.append(copy.copy(entry))
                self.unlanded.append(entry)
            case Release():
                entry = self.engine.pods.find(command.pod)
                self.releases[command.pod.name] = release_of(command).body
                self.before_write(entry)
                self.unlanded.append(entry)
            case Shed():
                self._shed(command)
            case Resume():
                self._annotate_job(command.job.name, {})
            case Resizes():
                for resize in command.resizes:
                    self._resize(resize)
            case SetStatus(condition=condition) if condition:
                self.conditions.append((command.pod.name, condition))
            case ReportWaiting():
                self.events.append((command.pod.name, self.now))
            case ReportBreach():
                self.breaches += [(node, command.note) for node in command.nodes]
