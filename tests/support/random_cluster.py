"""Seeded random clusters and pods that mix every scheduling rule."""

import itertools
import random

from berth.sandbox import objects
from berth.sandbox.priorities import create_priority_class
from kube.client import STRATEGIC_PATCH
from kube.objects import format_time
from kube.selectors import PREFERRED, REQUIRED
from tests.support.random_storage import RandomStorage
from tests.support.specs import expression

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
NODES = [f"n{number}" for number in range(12)]
NODE_LABELS = {ZONE: ["a", "b", "c"], "rack": ["1", "2", "10", "x"], "disk": ["ssd", ""]}
POD_LABELS = {"app": ["web", "db", "cache", "rare"], "tier": ["front", "back"]}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
QUANTITIES = {
    "cpu": ["0", "100m", "0.5", "1", "1500m", "2", "999500u", "1e0"],
    "memory": ["0", "512Mi", "1Gi", "1G", "1.5Gi", "2147483648", "2e9"],
    "ephemeral-storage": ["1Gi", "6G"],
    "example.com/gpu": ["0", "1", "2"],
    "hugepages-2Mi": ["2Mi", "8Mi"],
}
LEVELS = [-5, 0, 1, 2, 7, 1000]
PRIORITIES = {"never-preempts-low": 1, "never-preempts-high": 2}


class RandomCluster(random.Random):
    def build(self, lab, scheduler_name, *, occupants=22):
        self.lab, self.scheduler_name = lab, scheduler_name
        teams = ({"team": "x"}, {"team": "y"}, {})
        self.namespaces = [lab.new_namespace(mode=None, labels=labels) for labels in teams]
        for name in NODES:
            self._create_node(name)
        self.storage = RandomStorage(self, lab, self.namespaces[0], NODES)
        for number in range(occupants):
            self._create_occupant(f"occupant-{number}")
        return self

    def chance(self, probability):
        return self.random() < probability

    def some(self, make, probability, most=2):
        return [make() for _ in range(self.randint(1, most))] if self.chance(probability) else []

    def submit(self, pod):
        path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods"
        return self.lab.api.post(path, pod)

    def nominate(self, name):
        pod = self.pod(name)
        pod["spec"]["nodeSelector"] = {"never": "schedulable"}
        self._patch_status(self.submit(pod), {"nominatedNodeName": self.choice(NODES)})

    def pod(self, name, *, with_volumes=True):
        namespace = self.choices(self.namespaces, [6, 2, 1])[0]
        labels = self.labels(POD_LABELS, 0.8)
        spec = {
            "schedulerName": self.scheduler_name,
            "priorityClassName": self.choice(list(PRIORITIES)),
            "containers": [self._container(f"c{n}") for n in range(self.randint(1, 2))],
            "initContainers": [
                self._container(f"i{n}", restartPolicy=self.choice([None, "Always"]))
                for n in range(self.choice([0, 0, 0, 1, 3]))
            ],
            "tolerations": self.some(self._toleration, 0.6, 3),
            "nodeSelector": self.labels(NODE_LABELS, 0.04),
            "affinity": {
                "nodeAffinity": self._node_affinity(),
                "podAffinity": self._pod_affinity(0.15),
                "podAntiAffinity": self._pod_affinity(0.17),
            },
            "topologySpreadConstraints": [
                self._spread(key) for key in (ZONE, HOST, "rack") if self.chance(0.2)
            ],
        }
        if self.chance(0.1):
            spec["runtimeClassName"] = "with-overhead"
        if self.chance(0.08):
            spec |= {
                "containers": [objects.container()],
                "initContainers": [],
                "resources": {"requests": {"cpu": self.choice(["1", "3", "4"])}},
            }
        if with_volumes and namespace == self.namespaces[0]:
            spec["volumes"] = self.storage.pod_volumes()
        pod = objects.pod(name, labels=labels, **spec)
        pod["metadata"]["namespace"] = namespace
        return pod

    def labels(self, vocabulary, probability):
        return {
            key: self.choice(each) for key, each in vocabulary.items() if self.chance(probability)
        }

    def node_term(self):
        term = {"matchExpressions": self.some(self._node_expression, 0.9)}
        if self.chance(0.2):
            operator = self.choice(["In", "NotIn", "NotIn"])
            term["matchFields"] = [expression("metadata.name", operator, self.choice(NODES))]
        return term

    def _create_node(self, name):
        allocatable = {
            "cpu": self.choice(["4", "6500m", "8", "16"]),
            "memory": self.choice(["6Gi", "8G", "32Gi"]),
            "pods": self.choice(["2", "4", "110", "110", "110"]),
            "ephemeral-storage": "10Gi",
            **self.labels({"example.com/gpu": ["1", "4"], "hugepages-2Mi": ["10Mi"]}, 0.6),
        }
        labels = self.labels(NODE_LABELS, 0.85)
        labels |= self.labels({"failure-domain.beta.kubernetes.io/zone": ["a", "b"]}, 0.15)
        taints = [
            objects.taint(key, self.choice(["", "v"]), self.choice(EFFECTS))
            for key in ("t1", "t2")
            if self.chance(0.2)
        ]
        self.lab.node(
            name, labels, allocatable=allocatable, taints=taints, unschedulable=self.chance(0.08)
        )

    def _create_occupant(self, name):
        pod = self.pod(name)
        pod["spec"]["nodeName"] = self.choice([*NODES, "deleted-node"])
        created = self.submit(pod)
        if self.chance(0.1):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            self.lab.api.request("DELETE", path, {"gracePeriodSeconds": 3600})
        elif self.chance(0.1):
            self._patch_status(created, {"phase": self.choice(["Succeeded", "Failed"])})
        elif self.chance(0.25):
            self._patch_status(created, self._resize_status(created["spec"]))

    def _resize_status(self, spec):
        def statuses(containers):
            return [
                {
                    "name": each["name"],
                    "resources": {"requests": {"cpu": self.choice(QUANTITIES["cpu"])}},
                    "allocatedResources": {"cpu": self.choice(QUANTITIES["cpu"])},
                }
                for each in containers
            ]

        reason = self.choice(["Deferred", "Infeasible"])
        return {
            "containerStatuses": statuses(spec["containers"]),
            "initContainerStatuses": statuses(spec.get("initContainers", [])),
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        }

    def _patch_status(self, pod, status):
        path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format_map(pod["metadata"])
        self.lab.api.patch(path, {"status": status}, STRATEGIC_PATCH)

    def _container(self, name, **fields):
        requests = {"cpu": self.choice(QUANTITIES["cpu"])} if self.chance(0.7) else {}
        if requests:
            requests |= self.labels({"memory": QUANTITIES["memory"]}, 0.6)
            requests |= self.labels(QUANTITIES, 0.06)
        if name in ("c0", "i0") and self.chance(0.3):
            port = 80 if name == "c0" else 81
            fields["ports"] = [
                {
                    "containerPort": port,
                    "hostPort": port,
                    "protocol": self.choice(["TCP", "TCP", "UDP"]),
                    "hostIP": self.choice(["", "0.0.0.0", "127.0.0.1", "127.0.0.2", "::"]),
                }
            ]
        return objects.container(name, requests, **fields)

    def _toleration(self):
        key = self.choice(["t1", "t1", "t2", "t2", "", "node.kubernetes.io/unschedulable"])
        effect = self.choice(["", "", *EFFECTS])
        if key and self.chance(0.5):
            return {"key": key, "value": self.choice(["", "v"]), "effect": effect}
        return {"key": key, "operator": "Exists", "effect": effect}

    def _expression(self, vocabulary):
        key = self.choice(list(vocabulary))
        operator = self.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = self.sample(vocabulary[key], self.randint(1, 2)) if "In" in operator else []
        return expression(key, operator, *values)

    def _node_expression(self):
        if self.chance(0.2):
            return expression("rack", self.choice(["Gt", "Lt"]), self.choice(["1", "2", "09"]))
        return self._expression(NODE_LABELS)

    def _node_affinity(self):
        preferred = self.some(
            lambda: {"weight": self.randint(1, 100), "preference": self.node_term()}, 0.4
        )
        terms = self.some(self.node_term, 0.3, 3)
        if terms and self.chance(0.1):
            terms.append({"matchExpressions": [expression("rack", "Gt", "x")]})
        return {PREFERRED: preferred, REQUIRED: {"nodeSelectorTerms": terms} if terms else None}

    def _selector(self):
        if self.chance(0.1):
            return self.choice([None, {}])
        if self.chance(0.6):
            return {"matchLabels": {"app": self.choice(POD_LABELS["app"])}}
        return {"matchExpressions": [self._expression({"app": POD_LABELS["app"]})]}

    def _pod_term(self):
        term = {
            "labelSelector": self._selector(),
            "topologyKey": self.choice([HOST, HOST, ZONE, "disk"]),
        }
        if self.chance(0.2):
            term["namespaces"] = self.sample(self.namespaces, 2)
        if self.chance(0.25):
            term["namespaceSelector"] = self.choice(
                [{}, {"matchLabels": {"team": self.choice("xy")}}]
            )
        if term["labelSelector"] is not None and self.chance(0.15):
            term[self.choice(["matchLabelKeys", "mismatchLabelKeys"])] = ["tier"]
        return term

    def _pod_affinity(self, probability):
        preferred = self.some(
            lambda: {"weight": self.randint(1, 100), "podAffinityTerm": self._pod_term()}, 0.25
        )
        return {REQUIRED: self.some(self._pod_term, probability), PREFERRED: preferred}

    def _spread(self, key):
        constraint = {
            "topologyKey": key,
            "maxSkew": self.choice([1, 1, 2]),
            "whenUnsatisfiable": self.choice(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"]),
            "labelSelector": self._selector(),
            **self.labels(
                dict.fromkeys(["nodeAffinityPolicy", "nodeTaintsPolicy"], ("Honor", "Ignore")), 0.5
            ),
        }
        if constraint["whenUnsatisfiable"] == "DoNotSchedule" and self.chance(0.25):
            constraint["minDomains"] = self.choice([2, 3, 4, 12])
        if constraint["labelSelector"] is not None and self.chance(0.2):
            constraint["matchLabelKeys"] = ["tier"]
        return constraint


def create_classes(api):
    """What the random pods refer to. No pod preempts, so the cluster stays as it was built."""
    for name, value in PRIORITIES.items():
        create_priority_class(api, name, value, preemptionPolicy="Never")
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    runtime = {"metadata": {"name": "with-overhead"}, "handler": "vm", "overhead": overhead}
    api.post("/apis/node.k8s.io/v1/runtimeclasses", runtime)


class CrowdedCluster(RandomCluster):
    """Full of pods of several priorities and ages, some under PodDisruptionBudgets."""

    def build(self, lab, scheduler_name):
        self._ports_taken = set()
        super().build(lab, scheduler_name, occupants=60)
        for namespace, number in itertools.product(self.namespaces, range(3)):
            path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
            spec = {"selector": self._selector(), "maxUnavailable": 1}
            lab.api.post(path, {"metadata": {"name": f"b{number}"}, "spec": spec})
            disrupted = {f"occupant-{self.randrange(60)}": format_time(0) for _ in range(5)}
            status = {"disruptionsAllowed": self.choice([0, 0, 1, 2]), "disruptedPods": disrupted}
            lab.api.patch(f"{path}/b{number}/status", {"status": status})
        return self

    def nominate(self, name):
        """Of the top priority, since a preemption would take a lesser nomination away."""
        pod = self.pod(name)
        pod["spec"] |= {"nodeSelector": {"never": "schedulable"}, "priorityClassName": "top"}
        self._patch_status(self.submit(pod), {"nominatedNodeName": self.choice(NODES)})

    def preemptor(self, name):
        pod = self.pod(name)
        pod["spec"]["priorityClassName"] = f"level{self.choice(LEVELS[1:])}"
        if self.chance(0.7):
            pod["spec"].pop("resources", None)
            pod["spec"]["containers"].append(objects.container("big", {"cpu": self.choice("2346")}))
        return pod

    def _create_occupant(self, name):
        pod = self.pod(name)
        pod["spec"] |= {
            "nodeName": self.choice(NODES),
            "priorityClassName": f"level{self.choice(LEVELS)}",
        }
        # No kubelet runs two pods on one port, and kube-scheduler counts such a port only once.
        for container in (*pod["spec"]["containers"], *pod["spec"]["initContainers"]):
            for port in container.pop("ports", ()):
                address = port["hostIP"] or "0.0.0.0"
                taken = (pod["spec"]["nodeName"], port["hostPort"], port["protocol"], address)
                container["ports"] = [] if taken in self._ports_taken else [port]
                self._ports_taken.add(taken)
        # No two start together, since kube-scheduler's order among equals is not defined.
        started = format_time(1000 * self.randrange(1000) + int(name.rpartition("-")[2]))
        self._patch_status(self.submit(pod), {"startTime": started})
        if self.chance(0.05):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            self.lab.api.request("DELETE", path, {"gracePeriodSeconds": 3600})


def create_levels(api):
    create_priority_class(api, "top", LEVELS[-1], preemptionPolicy="Never")
    for value in LEVELS:
        create_priority_class(api, f"level{value}", value)
