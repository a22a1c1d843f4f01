"""The Secret through which all replicas agree on one CA and one serving certificate."""

import base64
import time
from datetime import UTC, datetime
from http import HTTPStatus

from certs.material import NEXT_CA_KEY, Material, Terms, renewed
from certs.serving import Served
from kube.client import ApiError, Client
from kube.objects import Json
from runtime.logs import logger

_log = logger("certs")

# How long a new CA stays published before it signs, so that every API server has loaded it.
_LONGEST_SETTLING_SECONDS = 300.0
# Short lifetimes shorten the waits, so that each renewal still comes in time.
_SETTLINGS_IN_A_CA_LIFETIME = 10
_CHECKS_IN_A_SETTLING = 2
_CHECKS_IN_A_SERVING_LIFETIME = 10


class ManagedSecret:
    def __init__(self, client: Client, name: str, terms: Terms, served: Served) -> None:
        self.client = client
        self.name = name
        self.collection = f"/api/v1/namespaces/{client.namespace}/secrets"
        self.settling_seconds = min(
            _LONGEST_SETTLING_SECONDS,
            terms.authority_lifetime.total_seconds() / _SETTLINGS_IN_A_CA_LIFETIME,
        )
        self.check_every = min(
            self.settling_seconds / _CHECKS_IN_A_SETTLING,
            terms.serving_lifetime.total_seconds() / _CHECKS_IN_A_SERVING_LIFETIME,
        )
        self._terms = terms
        self._served = served
        self._material: Material | None = None
        self._published_since: float | None = None

    def sync(self, published: list[bytes]) -> bytes:
        """Renew what is due, given the bundles now published. Returns the bundle to publish."""
        while True:
            secret = self._read()
            files = {
                key: base64.b64decode(text) for key, text in (secret.get("data") or {}).items()
            }
            stored = Material.parse(files)
            # A wiped Secret gets the last CA back, so that nothing stops being trusted.
            known = stored or self._material
            is_known = self._is_successor_known(known, published)
            material = renewed(known, self._terms, datetime.now(UTC), successor_is_known=is_known)
            is_unchanged = stored is not None and material.files() == stored.files()
            if is_unchanged or self._write(secret, material):
                break
        if material.serving:
            self._served.serve(material.serving.certificate_pem + material.serving.key_pem)
        self._material = material
        return material.bundle

    def _is_successor_known(self, material: Material | None, published: list[bytes]) -> bool:
        successor = material.successor if material else None
        if not (
            successor and published and all(successor.certificate_pem in each for each in published)
        ):
            self._published_since = None
            return False
        self._published_since = self._published_since or time.monotonic()
        return time.monotonic() - self._published_since >= self.settling_seconds

    def _read(self) -> Json:
        try:
            return self.client.get(f"{self.collection}/{self.name}")
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return {"metadata": {"name": self.name}}

    def _write(self, secret: Json, material: Material) -> bool:
        """Compare and swap. False if another replica wrote first."""
        data = {key: text for key, text in (secret.get("data") or {}).items() if key != NEXT_CA_KEY}
        data |= {key: base64.b64encode(pem).decode() for key, pem in material.files().items()}
        try:
            if "resourceVersion" in secret["metadata"]:
                self.client.request(
                    "PUT", f"{self.collection}/{self.name}", {**secret, "data": data}
                )
            else:
                self.client.post(self.collection, {**secret, "data": data})
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            return False
        _log.info(
            "certificates renewed", secret=self.name, trusted_authorities=len(material.trusted)
        )
        return True
