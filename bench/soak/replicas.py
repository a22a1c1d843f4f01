"""One replica of the chart's scheduler pod: a scheduler, and its scorer beside it."""

from pathlib import Path

import urllib3

from bench.soak import fleet
from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from kube.objects import Json

_LEADING = b"\nberth_scheduler_leader 1.0\n"


class Replica:
    def __init__(self, plane: ControlPlane, config: Json, kubeconfig: Path) -> None:
        self._http = plane.sandbox.http
        as_its_account = f"--kubeconfig={kubeconfig}"
        scorer = servers.start_scorer(plane, config, [as_its_account])
        flags = [as_its_account, f"--lease-duration={fleet.LEASE_SECONDS}s"]
        scheduler = servers.start_scheduler(plane, scorer.url, flags)
        self._metrics_url = f"{scheduler.url}/metrics"
        self.scorer = scorer.process
        self.scheduler = scheduler.process
        self.is_killed = False

    def is_leading(self) -> bool:
        try:
            return _LEADING in self._http.request("GET", self._metrics_url).data
        except urllib3.exceptions.HTTPError:
            return False

    def kill(self) -> None:
        """As when its node fails, so all that its scorer has learnt goes too."""
        self.is_killed = True
        self.scheduler.kill()
        self.scorer.kill()

    def restart(self) -> None:
        self.scorer.start()
        self.scheduler.start()
        self.is_killed = False
