"""A real Prometheus, scraping an exporter whose samples the caller provides."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from berth.sandbox.core import Sandbox
from berth.sandbox.processes import HOST, free_port
from berth.sandbox.tools import tool

Sample = tuple[str, Mapping[str, str], float]


class Monitoring:
    def __init__(
        self,
        sandbox: Sandbox,
        samples: Callable[[], Iterable[Sample]],
        *,
        scrape_interval: str = "200ms",
        prefix: str = "",
        flags: Sequence[str] = (),
    ) -> None:
        program = tool("prometheus")
        exporter = _start_exporter(sandbox, samples)
        job = {
            "job_name": "nodes",
            "honor_labels": True,
            "static_configs": [{"targets": [exporter]}],
        }
        config = {"global": {"scrape_interval": scrape_interval}, "scrape_configs": [job]}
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
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = "".join(map(_exposition_line, samples())).encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Scrapes are not worth a line each."""

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_: Any) -> None:
            """Prometheus hangs up on a slow scrape, and tries again."""

    server = Server((HOST, 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    sandbox.on_exit(server.server_close)
    sandbox.on_exit(server.shutdown)
    return f"{HOST}:{server.server_port}"


def _exposition_line(sample: Sample) -> str:
    name, labels, value = sample
    pairs = (f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items())
    return f"{name}{{{','.join(pairs)}}} {value}\n"
