"""Keeps a replica's certificate renewed and its CA published, and says whether it is trusted."""

import threading
from collections.abc import Callable
from pathlib import Path

from prometheus_client import Gauge

from certs.registrations import COLLECTIONS, Registrations
from certs.secret import ManagedSecret
from certs.serving import CertificateFiles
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


class Keeper:
    def __init__(
        self,
        client: Client,
        files: CertificateFiles,
        *,
        registration: str,
        host: str,
        authority: ManagedSecret | Path | None,
    ) -> None:
        """`authority` gives the bundle to publish. With None, something else publishes it."""
        self._client = client
        self._files = files
        self._registration = registration
        self._host = host
        self._authority = authority
        self._distrust: str | None = "the published CA bundle is not checked yet"
        self._last_file: bytes | None = None
        self._changed = threading.Event()
        self._interval = _FILE_CHECK_SECONDS
        watched = [(collection, registration) for collection in COLLECTIONS]
        if isinstance(authority, ManagedSecret):
            self._interval = authority.check_every
            watched.append((authority.collection, authority.name))
        wake: Callable[..., None] = lambda *_: self._changed.set()  # noqa: E731
        self._watches = [
            Watch(
                client,
                path,
                parse=bool,
                on_change=wake,
                query={"fieldSelector": f"metadata.name={name}"},
            )
            for path, name in watched
        ]

    def start(self) -> None:
        for watch in self._watches:
            watch.start()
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
                if getattr(error, "status", None) != 409:
                    _log.warning("cannot keep the certificates", error=str(error))
            except Exception:
                _log.exception("keeping the certificates failed")
            self._changed.wait(wait)

    def _reconcile(self) -> None:
        # Read before the Secret, so that what is published is never older than what it replaces.
        registrations = Registrations(self._client, self._registration)
        try:
            if isinstance(self._authority, ManagedSecret):
                registrations.publish(self._authority.sync(registrations.bundles))
            elif self._authority:
                self._publish_file(self._authority.read_bytes(), registrations)
        finally:
            self._check(registrations.bundles)

    def _publish_file(self, own: bytes, registrations: Registrations) -> None:
        """Replicas see a changed Secret at different times, and must not undo each other."""
        if own != self._last_file:
            registrations.publish(own)
            self._last_file = own if registrations.bundles else None
        elif self._reason_to_distrust(registrations.bundles):
            theirs = max(registrations.bundles, key=len, default=b"")
            registrations.publish(
                theirs if own in theirs else b"\n".join(filter(None, [theirs, own]))
            )

    def _check(self, bundles: list[bytes]) -> None:
        distrust = self._reason_to_distrust(bundles)
        if distrust and distrust != self._distrust:
            _log.warning("not ready", reason=distrust)
        self._distrust = distrust

    def _reason_to_distrust(self, bundles: list[bytes]) -> str | None:
        distrust = None if bundles else f"no webhook configuration is named {self._registration}"
        for bundle in set(bundles):
            try:
                _EXPIRY.set(self._files.verified_until(bundle, self._host))
            except (OSError, ValueError) as error:
                distrust = f"the published caBundle does not verify {self._host}: {error}"
        return distrust
