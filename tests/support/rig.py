"""The real engine and the scorer's state, with no server, on a clock that the test controls."""

import copy

from berth.sandbox import objects
from kube.objects import format_time
from scheduler.cache import nodes
from scheduler.cache.pods import parse_pod
from scheduler.engine import Engine
from scoring.model import fleet
from scoring.model.publication import Publication
from tests.support.boards import config_of, result_of, state_of

EPOCH = 1_800_000_000


def stored(obj, uid="uid", created=EPOCH):
    times = {"resourceVersion": "1", "creationTimestamp": format_time(created)}
    obj["metadata"] |= {"namespace": "ns", "uid": uid, **times}
    return obj


class Rig:
    """Binds land at once, unless `lands` is cleared."""

    def __init__(self, *names, config=None, **values):
        self.now, self.lands, self.is_scorer_up = float(EPOCH), True, True
        self.pods, self.started, self.unlanded, self.events, self.conditions = {}, [], [], [], []
        self.scorer = state_of(config or config_of(), [])
        self._publication = None
        self.engine = Engine(
            "berth", clock=lambda: self.now, fetch=self._fetch, write=self._write, reports=self
        )
        for name in names:
            self.node(name)
        self.measure(**values)

    def node(self, name, labels=None, **fields):
        node = objects.node(name, labels, **fields)
        self.engine.cluster.set_node(name, nodes.Node.parse(node))
        self.scorer.set_node(name, fleet.Node.parse(node))

    def delete_node(self, name):
        self.engine.cluster.set_node(name, None)
        self.scorer.set_node(name, None)

    def measure(self, **values):
        results = {query: result_of(value) for query, value in values.items()}
        self.scorer.set_results(self.scorer.config, results)

    def add(self, name, uid=None, **fields):
        pod = objects.pod(name, **{"schedulerName": "berth", **fields})
        self.pods[name] = stored(pod, uid or name, self.now)
        self.show(name)

    def see(self, *arguments, **fields):
        self.add(*arguments, **fields)
        self.run()

    def show(self, name):
        pod = self.pods.get(name)
        self.engine.on_pod(f"ns/{name}", pod and parse_pod(pod, "berth"))

    def end(self, name):
        del self.pods[name]
        self.show(name)

    def start(self, name):
        self.pods[name]["status"] |= {"phase": "Running", "startTime": format_time(self.now)}
        self.show(name)

    def land(self, entry):
        self.unlanded.remove(entry)
        node = entry.node
        self.engine.on_written(entry, None)
        if node and not entry.plan:
            bound = {"type": "PodScheduled", "lastTransitionTime": format_time(self.now)}
            self.pods[entry.pod.name]["spec"]["nodeName"] = node
            self.pods[entry.pod.name]["status"] = {"conditions": [bound]}
            self.show(entry.pod.name)

    def run(self, seconds=0.0):
        until = self.now + seconds
        while True:
            wait = self.engine.run()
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
        return self.engine.entries[f"ns/{name}"].told

    def set_condition(self, pod, condition):
        if condition:
            self.conditions.append((pod.name, condition))

    def failed_scheduling(self, pod, message):
        self.events.append((pod.name, self.now))

    def _fetch(self):
        if not self.is_scorer_up:
            return None
        known = [part.version for part in self._publication[:2]] if self._publication else []
        sent = self.scorer.publication(self.now).encode(known)
        self._publication = Publication.decode(sent, self._publication)
        return self._publication

    def before_write(self, entry):
        """For a test to replace."""

    def _write(self, entry, _decision):
        self.before_write(entry)
        self.started.append(copy.copy(entry))
        self.unlanded.append(entry)
