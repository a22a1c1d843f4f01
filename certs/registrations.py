"""The `caBundle` fields of Berth's two webhook configurations."""

import base64
from http import HTTPStatus

from kube.client import STRATEGIC_PATCH, ApiError, Client
from kube.objects import Json, dig
from runtime.logs import logger

_log = logger("certs")

COLLECTIONS = tuple(
    f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
    for kind in ("mutating", "validating")
)


class Registrations:
    """As they were at one moment. One that does not exist is left out."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._by_path: dict[str, Json] = {}
        for path in (f"{collection}/{name}" for collection in COLLECTIONS):
            try:
                self._by_path[path] = client.get(path)
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise

    @property
    def bundles(self) -> list[bytes]:
        hooks = (hook for each in self._by_path.values() for hook in each.get("webhooks") or ())
        return [base64.b64decode(dig(hook, "clientConfig", "caBundle") or "") for hook in hooks]

    def publish(self, bundle: bytes) -> None:
        """Fails on any edit since the read, so a slow replica cannot bring back an old bundle."""
        encoded = base64.b64encode(bundle).decode()
        for path, registration in self._by_path.items():
            stale = [
                {"name": hook["name"], "clientConfig": {"caBundle": encoded}}
                for hook in registration.get("webhooks") or ()
                if dig(hook, "clientConfig", "caBundle") != encoded
            ]
            if stale:
                version = {"resourceVersion": registration["metadata"]["resourceVersion"]}
                order = [{"name": hook["name"]} for hook in registration["webhooks"]]
                patch = {"metadata": version, "$setElementOrder/webhooks": order, "webhooks": stale}
                self._by_path[path] = self._client.patch(path, patch, STRATEGIC_PATCH)
                _log.info("caBundle published", registration=path)
