"""Keeps a replica's certificate renewed and its CA published, and says whether it is trusted.

A replica is ready only while the published `caBundle` verifies its certificate.
"""

import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

from prometheus_client import Gauge

from certs.bundles import Strangers
from certs.registrations import COLLECTIONS, Registrations
from certs.secret import ManagedSecret
from certs.serving import Served
from kube.client import ApiError, Client
from kube.watch import Watch
from runtime.logs import logger

_log = logger("certs")

_EXPIRY = Gauge(
    "berth_webhook_certificate_expiry_timestamp_seconds",
    "When the serving certificate expires.",
    multiprocess_mode="mostrecent",
)
_FILE_CHECK_SECONDS = 10.0
_RETRY_SECONDS = 1.0


@dataclass
class Keeper:
    client: Client
    served: Served
    registration: str
    host: str
    authority: ManagedSecret | Path | None
    """Gives the bundle to publish. With None, something else publishes it."""
    _distrust: str | None = "the published CA bundle is not checked yet"
    _strangers: Strangers = field(default_factory=Strangers)
    _interval: float = _FILE_CHECK_SECONDS
    _changed: threading.Event = field(default_factory=threading.Event)

    def start(self) -> None:
        watched = [(collection, self.registration) for collection in COLLECTIONS]
        if isinstance(self.authority, ManagedSecret):
            self._interval = self.authority.check_every
            watched.append((self.authority.collection, self.authority.name))
        for path, name in watched:
            query = {"fieldSelector": f"metadata.name={name}"}
            Watch(self.client, path, bool, lambda *_: self._changed.set(), query).start()
        threading.Thread(target=self._run, name="certificates", daemon=True).start()

    def not_ready(self) -> str | None:
        """While the API server is out of reach, the last answer stands."""
        return self._distrust

    def _run(self) -> None:
        while True:
            self._changed.clear()
            wait = _RETRY_SECONDS
            try:
                self._reconcile()
                wait = self._interval
            except (ApiError, OSError) as error:
                if getattr(error, "status", None) != HTTPStatus.CONFLICT:
                    _log.warning("cannot keep the certificates", error=str(error))
            except Exception:
                _log.exception("keeping the certificates failed")
            self._changed.wait(wait)

    def _reconcile(self) -> None:
        # Read before the Secret, so that what is published is never older than what it replaces.
        registrations = Registrations(self.client, self.registration)
        try:
            if authority := self.authority:
                published = registrations.bundles
                own = (
                    authority.read_bytes()
                    if isinstance(authority, Path)
                    else authority.sync(published)
                )
                registrations.publish(self._strangers.bundle_for(own, published, time.monotonic()))
        finally:
            self._check(registrations.bundles)

    def _check(self, bundles: list[bytes]) -> None:
        distrust = self._reason_to_distrust(bundles)
        if distrust and distrust != self._distrust:
            _log.warning("not ready", reason=distrust)
        self._distrust = distrust

    def _reason_to_distrust(self, bundles: list[bytes]) -> str | None:
        distrust = None if bundles else f"no webhook configuration is named {self.registration}"
        for bundle in set(bundles):
            try:
                _EXPIRY.set(self.served.verified_until(bundle, self.host))
            except (OSError, ValueError) as error:
                distrust = f"the published caBundle does not verify {self.host}: {error}"
        return distrust
