"""The sandbox's folder, its processes and its certificate authority."""

import contextlib
import os
import shutil
import ssl
import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import urllib3

from berth.sandbox.processes import HOST, Launch, Process, execute
from certs.issuing import issue_authority, issue_serving

_LIFETIME = timedelta(days=365)
_PASSED_ON = ("PATH", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE")


class Sandbox:
    """A context manager. Leaving it ends every process and removes the folder."""

    def __init__(self, launch: Launch = execute) -> None:
        self._launch = launch
        self._cleanup = contextlib.ExitStack()
        self.folder = Path(tempfile.mkdtemp(prefix="berth-sandbox-"))
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self._files = 0
        # Its own HOME, and no KUBECONFIG or proxy: nothing here can reach the user's clusters.
        self.env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self.env |= {"HOME": str(self.folder), "TMPDIR": str(self.folder)}
        self.authority = issue_authority(now=datetime.now(UTC), lifetime=_LIFETIME)
        self.ca_file = self.write("ca.crt", self.authority.certificate_pem)
        self.cert_file, self.key_file = self.issue_certificate()
        self.tls = ssl.create_default_context(cafile=self.ca_file)
        self.http = urllib3.PoolManager(ssl_context=self.tls, retries=False, timeout=10.0)
        # Like a kubelet's probes, these do not verify certificates.
        self._prober = urllib3.PoolManager(cert_reqs=ssl.CERT_NONE, retries=False, timeout=10.0)
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def on_exit(self, action: Callable[[], object]) -> None:
        self._cleanup.callback(action)

    def path(self, name: str) -> Path:
        """A path that nothing else in the sandbox has."""
        self._files += 1
        return self.folder / f"{self._files}-{name}"

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def issue_certificate(self) -> tuple[Path, Path]:
        pair = issue_serving(self.authority, [HOST], now=datetime.now(UTC), lifetime=_LIFETIME)
        return self.write("tls.crt", pair.certificate_pem), self.write("tls.key", pair.key_pem)

    def start(
        self,
        name: str,
        command: Sequence[object],
        *,
        ready_url: str,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        log = self.path(f"{name}.log")
        env = {**self.env, **(env or {})}
        process = Process(name, command, log, env, lambda: self._answers(ready_url), self._launch)
        self.on_exit(process.kill)
        process.start()
        return process

    def _answers(self, url: str) -> bool:
        try:
            return self._prober.request("GET", url).status == 200
        except urllib3.exceptions.HTTPError:
            return False
