"""Leader election on a Lease, by client-go's rules and on this process's own clock."""

import time

from kube.client import ApiError, Client
from kube.objects import Json, format_micro_time
from runtime.logs import logger

_log = logger("lease")


class Lease:
    def __init__(
        self, client: Client, *, namespace: str, name: str, identity: str, duration: int
    ) -> None:
        self._client = client
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._name, self._path = name, f"{self._collection}/{name}"
        self._identity = identity
        self._duration = duration
        self.retry_period = duration * 2 / 15
        # The holder gives up a third of the duration before anyone may take over.
        self._renew_deadline = duration * 2 / 3
        self._timeout = self._renew_deadline / 2
        self._held_until = 0.0
        self._seen_spec: Json | None = None
        self._seen_at = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def acquire_or_renew(self) -> None:
        started = time.monotonic()
        try:
            lease = self._read()
            if lease is not None and not self._is_available(lease.get("spec") or {}):
                self._held_until = 0.0
                return
            self._write(lease, self._claimed((lease or {}).get("spec") or {}))
            self._held_until = started + self._renew_deadline
        except ApiError as error:
            if error.status != 409:
                _log.warning("cannot update the lease", lease=self._name, error=str(error))

    def release(self) -> None:
        self._held_until = 0.0
        try:
            lease = self._read()
            if lease is not None and lease["spec"].get("holderIdentity") == self._identity:
                self._write(lease, {**lease["spec"], "holderIdentity": ""})
        except ApiError as error:
            _log.warning("cannot release the lease", lease=self._name, error=str(error))

    def _is_available(self, spec: Json) -> bool:
        if spec != self._seen_spec:
            self._seen_spec, self._seen_at = spec, time.monotonic()
        duration: int = spec.get("leaseDurationSeconds") or self._duration
        is_free = spec.get("holderIdentity") in (None, "", self._identity)
        return is_free or time.monotonic() - self._seen_at > duration

    def _claimed(self, spec: Json) -> Json:
        now = format_micro_time(time.time())
        claimed = {**spec, "leaseDurationSeconds": self._duration, "renewTime": now}
        if spec.get("holderIdentity") != self._identity:
            claimed |= {
                "holderIdentity": self._identity,
                "acquireTime": now,
                "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
            }
        return claimed

    def _read(self) -> Json | None:
        try:
            return self._client.get(self._path, timeout=self._timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _write(self, lease: Json | None, spec: Json) -> None:
        if lease is None:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._client.request("POST", self._collection, body, timeout=self._timeout)
        else:
            self._client.request("PUT", self._path, {**lease, "spec": spec}, timeout=self._timeout)
