"""Leader election on a Lease, by client-go's rules and on this process's own clock."""

import time
from dataclasses import dataclass
from http import HTTPStatus

from kube.annotations import ACCOUNTS
from kube.client import ApiError, Client
from kube.objects import Json, annotations_of, format_micro_time
from runtime.logs import logger

_log = logger("lease")

# As from a proxy's limit on size, or a policy on annotations. A note must not cost the Lease.
_MAY_BE_THE_NOTES_FAULT = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
)
# Of the duration, as client-go's 2 s and 10 s are of its 15 s. So the holder gives up a third of
# the duration before anyone may take over.
_RETRY_SHARE = 2 / 15
_RENEW_SHARE = 2 / 3


@dataclass
class Lease:
    client: Client
    namespace: str
    name: str
    identity: str
    duration: int

    def __post_init__(self) -> None:
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{self.namespace}/leases"
        self._path = f"{self._collection}/{self.name}"
        self.retry_period = _RETRY_SHARE * self.duration
        self._renew_deadline = _RENEW_SHARE * self.duration
        self._timeout = self._renew_deadline / 2
        self._held_until = 0.0
        self._seen_at = 0.0
        self._seen_spec: Json | None = None
        self.holders_note: str | None = None
        """What another holder had stored, at the last look."""

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def acquire_or_renew(self, note: str | None = None) -> None:
        """The holder's `note` is stored with each renewal."""
        started = time.monotonic()
        self.holders_note = None
        try:
            lease = self._read()
            spec = (lease or {}).get("spec") or {}
            if lease is not None and not self._is_available(spec):
                self._held_until = 0.0
                self.holders_note = annotations_of(lease).get(ACCOUNTS)
                return
            try:
                self._write(lease, self._claimed(spec), note)
            except ApiError as error:
                if note is None or error.status not in _MAY_BE_THE_NOTES_FAULT:
                    raise
                self._write(lease, self._claimed(spec), note=None)
            self._held_until = started + self._renew_deadline
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                _log.warning("cannot update the lease", lease=self.name, error=str(error))

    def release(self) -> None:
        self._held_until = 0.0
        try:
            lease = self._read()
            if lease is not None and lease["spec"].get("holderIdentity") == self.identity:
                self._write(lease, {**lease["spec"], "holderIdentity": ""}, note=None)
        except ApiError as error:
            _log.warning("cannot release the lease", lease=self.name, error=str(error))

    def _is_available(self, spec: Json) -> bool:
        if spec != self._seen_spec:
            self._seen_spec = spec
            self._seen_at = time.monotonic()
        duration: int = spec.get("leaseDurationSeconds") or self.duration
        is_free = spec.get("holderIdentity") in (None, "", self.identity)
        return is_free or time.monotonic() - self._seen_at > duration

    def _claimed(self, spec: Json) -> Json:
        now = format_micro_time(time.time())
        claimed = {**spec, "leaseDurationSeconds": self.duration, "renewTime": now}
        if spec.get("holderIdentity") != self.identity:
            claimed |= {
                "holderIdentity": self.identity,
                "acquireTime": now,
                "leaseTransitions": spec.get("leaseTransitions", -1) + 1,
            }
        return claimed

    def _read(self) -> Json | None:
        try:
            return self.client.get(self._path, timeout=self._timeout)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def _write(self, lease: Json | None, spec: Json, note: str | None) -> None:
        metadata: Json = lease["metadata"] if lease else {"name": self.name}
        annotations = {**(metadata.get("annotations") or {}), ACCOUNTS: note}
        if note is None:
            del annotations[ACCOUNTS]
        body = {"metadata": {**metadata, "annotations": annotations}, "spec": spec}
        if lease is None:
            self.client.request("POST", self._collection, body, timeout=self._timeout)
        else:
            self.client.request("PUT", self._path, body, timeout=self._timeout)
