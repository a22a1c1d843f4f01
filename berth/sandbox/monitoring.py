"""A real Prometheus, scraping an exporter whose samples the caller provides."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from berth.sandbox.core import Sandbox
from berth.sandbox.processes import HOST, free_port
from berth.sandbox.tools import tool

Sample = tuple[str, Mapping[str, str], float] | tuple[str, Mapping[str, str], float, float]
"""A name, labels, a value, and perhaps the time of the reading."""


class Monitoring:
    def __init__(
        self,
        sandbox: Sandbox,
        samples: Callable[[], Iterable[Sample]],
        *,
        scrape_interval: str = "200ms",
        prefix: str = "",
        flags: Sequence[str] = (),
        remote_stores: Sequence[str] = (),
        other_targets: Sequence[str] = (),
    ) -> None:
        program = tool("prometheus")
        exporter = _start_exporter(sandbox, samples)
        job = {
            "job_name": "nodes",
            "honor_labels": True,
            "static_configs": [{"targets": [exporter, *other_targets]}],
        }
        config = {
            "global": {"scrape_interval": scrape_interval},
            "scrape_configs": [job],
            "remote_read": [
                {"url": f"{url}/api/v1/read", "read_recent": True} for url in remote_stores
            ],
        }
        address = f"{HOST}:{free_port()}"
        self.url = f"http://{address}{prefix}"
        self.process = sandbox.start(
            "prometheus",
            [
                program,
                f"--config.file={sandbox.write('prometheus.yml', json.dumps(config))}",
                f"--storage.tsdb.path={sandbox.path('prometheus')}",
                f"--web.listen-address={address}",
                f"--web.external-url={self.url}",
                *flags,
            ],
            ready_url=f"{self.url}/-/ready",
        )


def _start_exporter(sandbox: Sandbox, samples: Callable[[], Iterable[Sample]]) -> str:
    class Source(Collector):
        def collect(self) -> list[Metric]:
            family = Metric("sandbox", "", "unknown")
            for name, labels, value, *taken_at in samples():
                family.add_sample(name, dict(labels), value, taken_at[0] if taken_at else None)
            return [family]

    registry = CollectorRegistry()
    registry.register(Source())
    server, _ = start_http_server(0, HOST, registry)
    sandbox.on_exit(server.server_close)
    sandbox.on_exit(server.shutdown)
    return f"{HOST}:{server.server_port}"
