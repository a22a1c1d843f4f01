"""Where shedding's checkpoint is stored: an annotation on a Lease of its own."""

from http import HTTPStatus

from kube.client import ApiError, Client
from kube.objects import Json, annotations_of

_ANNOTATION = "berth.dev/relief"
# A read holds up the engine's thread.
_READ_SECONDS = 2.0
_WRITE_SECONDS = 5.0


class Journal:
    """A write fails if another leader has written since the last read."""

    def __init__(self, client: Client, namespace: str, scheduler_name: str) -> None:
        self._client = client
        self._name = f"{scheduler_name}-relief"
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._leases}/{self._name}"
        self._version: str | None = None

    def read(self) -> str:
        try:
            lease = self._client.get(self._path, timeout=_READ_SECONDS)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            self._version = None
            return ""
        self._version = lease["metadata"]["resourceVersion"]
        return annotations_of(lease).get(_ANNOTATION, "")

    def write(self, text: str) -> None:
        lease: Json = {
            "metadata": {
                "name": self._name,
                "resourceVersion": self._version,
                "annotations": {_ANNOTATION: text},
            }
        }
        if self._version:
            stored = self._client.request("PUT", self._path, lease, timeout=_WRITE_SECONDS)
        else:
            stored = self._client.request("POST", self._leases, lease, timeout=_WRITE_SECONDS)
        self._version = stored["metadata"]["resourceVersion"]
