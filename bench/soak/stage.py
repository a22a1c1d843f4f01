"""The running system: the control plane, Prometheus, and Berth as the chart would run it."""

from collections.abc import Callable, Iterable, Iterator

from bench.soak import accounts, fleet
from bench.soak.replicas import Replica
from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from berth.sandbox.kubelets import Kubelets
from berth.sandbox.monitoring import Monitoring, Sample
from berth.sandbox.processes import Process, wait_for

_CONTROLLERS = ("deployment", "replicaset", "job", "ttl-after-finished", "garbagecollector")
_REPLICAS = 2


class Stage:
    def __init__(self, sandbox: Sandbox, samples: Callable[[], Iterable[Sample]]) -> None:
        monitoring = Monitoring(sandbox, samples, scrape_interval=f"{fleet.SCRAPE_SECONDS}s")
        self.prometheus = monitoring.process
        self.plane = ControlPlane(sandbox)
        Kubelets(self.plane)
        controllers = self.plane.start_controller_manager(_CONTROLLERS)
        kube_scheduler = self.plane.start_kube_scheduler({})
        for node in fleet.nodes():
            self.plane.client.post("/api/v1/nodes", node)

        config = fleet.scorer_config(monitoring.url)
        accounts.install(self.plane, config)
        self.prometheus.wait_ready()
        as_the_webhook = f"--kubeconfig={accounts.kubeconfig_of(self.plane, 'webhook')}"
        webhook = servers.start_webhook(self.plane, [as_the_webhook])
        self.webhook = webhook.process
        kubeconfig = accounts.kubeconfig_of(self.plane, "scheduler")
        self.replicas = [Replica(self.plane, config, kubeconfig) for _ in range(_REPLICAS)]

        for process in (controllers, kube_scheduler, *self.berths_processes()):
            process.wait_ready()
        servers.register_webhook(self.plane, webhook.url)
        wait_for(self.leader, "a leader")

    def leader(self) -> Replica | None:
        return next((each for each in self.replicas if each.is_leading()), None)

    def berths_processes(self) -> Iterator[Process]:
        yield self.webhook
        for replica in self.replicas:
            yield replica.scheduler
            yield replica.scorer
