"""One test's view of the sandbox."""

import contextlib
import itertools
import json
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from berth.sandbox import objects, servers
from berth.sandbox.kubelets import running_status
from berth.sandbox.monitoring import Monitoring
from berth.sandbox.processes import wait_for
from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.client import STRATEGIC_PATCH, ApiError
from kube.objects import condition
from kube.resources import allocatable, pod_requests

STORAGE = "/apis/storage.k8s.io/v1"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
_CLUSTER_WIDE = [
    LEASES,
    "/api/v1/nodes",
    "/api/v1/persistentvolumes",
    *(f"{STORAGE}/{kind}" for kind in ("storageclasses", "csinodes", "csidrivers")),
    f"{STORAGE}/volumeattachments",
    *(f"/apis/resource.k8s.io/v1/{kind}" for kind in ("deviceclasses", "resourceslices")),
]
_NAMESPACED = [
    ("/apis/apps/v1", "deployments"),
    ("/apis/apps/v1", "replicasets"),
    ("/apis/batch/v1", "jobs"),
    ("/apis/policy/v1", "poddisruptionbudgets"),
    ("/api/v1", "pods"),
    ("/api/v1", "persistentvolumeclaims"),
    (STORAGE, "csistoragecapacities"),
]
_SIGNS_OF_A_CRASH = ("Traceback", "Fatal Python error", "Cannot listen")
_generations = itertools.count(1)


class Metrics:
    """Samples that a test sets, as a real Prometheus scrapes them."""

    def __init__(self, sandbox, **options):
        self._http = sandbox.http
        self._samples, self._live = [], list
        self.monitoring = Monitoring(sandbox, lambda: [*self._samples, *self._live()], **options)
        self.url = self.monitoring.url

    @contextlib.contextmanager
    def following(self, samples):
        """Each scrape calls `samples`."""
        self._live = samples
        self.set()
        yield
        self._live = list

    def set(self, *samples, **by_node):
        """Replace every sample, and wait for the scrape. `temp={"a": 40}` sets `temp{node="a"}`."""
        generation = next(_generations)
        self._samples = [
            *samples,
            *(
                (name, {"node": n}, v)
                for name, values in by_node.items()
                for n, v in values.items()
            ),
            ("generation", {}, generation),
        ]
        self.monitoring.process.wait_ready()
        url, query = f"{self.url}/api/v1/query", {"query": f"generation == {generation}"}
        wait_for(
            lambda: self._http.request("GET", url, fields=query).json()["data"]["result"],
            "a scrape",
        )


class Lab:
    def __init__(self, plane, metrics):
        self.plane, self.api, self.metrics = plane, plane.client, metrics
        self.http = plane.sandbox.http
        self.user = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]
        self._processes, self._namespaces = [], []
        self.namespace = self.new_namespace(mode=None)

    def new_namespace(self, annotations=None, *, mode="enabled", labels=None):
        name = f"test-{uuid.uuid4().hex[:8]}"
        namespace = objects.namespace(name, annotations, mode=mode)
        namespace["metadata"]["labels"].update(labels or {})
        self.api.post("/api/v1/namespaces", namespace)
        self._namespaces.append(name)
        return name

    def opt_in(self, annotations=None, *, mode="enabled"):
        """Go on in a new namespace with Berth's label."""
        self.namespace = self.new_namespace(annotations, mode=mode)

    def path(self, kind="pods", name="", group="/api/v1"):
        return f"{group}/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def node(self, *arguments, **fields):
        return self.api.post("/api/v1/nodes", objects.node(*arguments, **fields))

    def create_all(self, path, items):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda item: self.api.post(path, item), items))

    def pod(self, *arguments, **fields):
        """Create a pod that names Berth's scheduler."""
        return self.submit(berth_pod(*arguments, **fields))

    def submit(self, pod, **query):
        return self.api.post(self.path(), pod, query)

    def start(self, pod):
        """Do a kubelet's part for a bound pod."""
        status = self.path(name=f"{pod['metadata']['name']}/status")
        return self.api.patch(status, running_status(pod), STRATEGIC_PATCH)

    def get(self, name):
        return self.api.get(self.path(name=name))

    def pods(self):
        return list(self.api.items(self.path()))

    def delete(self, name):
        self.api.request("DELETE", self.path(name=name), {"gracePeriodSeconds": 0})

    def node_of(self, name):
        return wait_for(lambda: self.get(name)["spec"].get("nodeName"), f"{name} to be bound")

    def waiting(self, name, saying=""):
        """The pod's PodScheduled condition, once it is False with this in its message."""

        def check():
            pod = self.get(name)
            assert "nodeName" not in pod["spec"], f"{name} went to {pod['spec']['nodeName']}"
            found = condition(pod, "PodScheduled")
            return found if found and saying in found.get("message", "") else None

        return wait_for(check, f"{name} to wait, saying {saying!r}")

    def settled(self):
        """Pods by node (None for those waiting), once every pod is bound or says why not."""

        def check():
            pods = self.pods()
            unbound = (pod for pod in pods if "nodeName" not in pod["spec"])
            return pods if all(condition(pod, "PodScheduled") for pod in unbound) else None

        return Counter(pod["spec"].get("nodeName") for pod in wait_for(check, "pods to settle"))

    def wait_bound(self, count):
        def check():
            return sum("nodeName" in pod["spec"] for pod in self.pods()) >= count

        wait_for(check, f"{count} pods to be bound", timeout=120)

    def overcommitted(self):
        nodes = {n["metadata"]["name"]: allocatable(n) for n in self.api.items("/api/v1/nodes")}
        used = Counter()
        for pod in self.api.items("/api/v1/pods"):
            if (node := pod["spec"].get("nodeName")) in nodes:
                used.update({(node, k): v for k, v in {**pod_requests(pod), "pods": 1}.items()})
        return [key for key, amount in used.items() if amount > nodes[key[0]].get(key[1], 0)]

    def account(self, *rules):
        """A kubeconfig with rights given as (groups, kinds, verbs), and a way to replace them."""
        rbac, name = "/apis/rbac.authorization.k8s.io/v1", f"account-{uuid.uuid4().hex[:8]}"

        def grant(*rules):
            fields = ("apiGroups", "resources", "verbs")
            spelled = [
                dict(zip(fields, (each.split(",") for each in rule), strict=True)) for rule in rules
            ]
            self.api.patch(f"{rbac}/clusterroles/{name}", {"rules": spelled})

        self.api.post(f"{rbac}/clusterroles", {"metadata": {"name": name}})
        grant(*rules)
        binding = {
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": name}],
        }
        self.api.post(f"{rbac}/clusterrolebindings", {"metadata": {"name": name}, **binding})
        return self.plane.write_kubeconfig({**self.user, "as": name}), grant

    def config(self, **args):
        return {"prometheusURL": self.metrics.url, "scrapeInterval": "100ms", **args}

    def scorer(self, config=None, flags=(), **args):
        return self.ready(servers.start_scorer(self.plane, config or self.config(**args), flags))

    def scheduler(self, scorer, flags=()):
        return self.ready(servers.start_scheduler(self.plane, scorer.url, flags))

    def start_berth(self, **args):
        """A scorer with these config keys, and its scheduler."""
        scorer = self.scorer(**args)
        return scorer, self.scheduler(scorer)

    def ready(self, server):
        self.adopt(server.process).wait_ready()
        return server

    def adopt(self, process):
        self._processes.append(process)
        return process

    def rank(self, scorer, until=lambda ranking: True, **weights):
        def check():
            query = {f"weight-{name}": value for name, value in weights.items()}
            ranking = self.http.request("GET", f"{scorer.url}/v1/rank", fields=query).json()
            return ranking if until(ranking) else None

        return wait_for(check, "the ranking")

    def exported(self, server, name, **labels):
        text = self.http.request("GET", f"{server.url}/metrics").data.decode()
        return sum(
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def wait_exported(self, server, name, value, **labels):
        wait_for(lambda: self.exported(server, name, **labels) == value, f"{name} to be {value}")

    def clean_up(self):
        for process in self._processes:
            process.kill()
        self.empty()
        for process in self._processes:
            log = process.log.read_text()
            assert not any(sign in log for sign in _SIGNS_OF_A_CRASH), log[-3000:]

    def empty(self):
        namespaced = [
            f"{group}/namespaces/{namespace}/{kind}"
            for namespace in self._namespaces
            for group, kind in _NAMESPACED
        ]
        for path in (*namespaced, *_CLUSTER_WIDE):
            options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
            deleted = self.api.request("DELETE", path, options, timeout=120)
            for item in self.api.items(path) if deleted.get("items") else ():
                with contextlib.suppress(ApiError):
                    unblock = {"metadata": {"finalizers": None}}
                    self.api.patch(f"{path}/{item['metadata']['name']}", unblock)


def berth_pod(*arguments, **fields):
    return objects.pod(*arguments, **{"schedulerName": DEFAULT_SCHEDULER_NAME, **fields})


def log_lines(server, message):
    """Every line of a server's log must be JSON."""
    lines = map(json.loads, server.process.log.read_text().split("\n")[:-1])
    return [line for line in lines if line["message"] == message]


def names(entries):
    return [entry["name"] for entry in entries]
