"""The workload that a pod belongs to, as an event refers to it."""

import functools

from kube.client import ApiError, Client
from kube.objects import controller_of
from scheduler.cache.pods import Owner

_MOST_REMEMBERED = 1024
_API_VERSIONS = {
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
}


class Owners:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._above = functools.lru_cache(_MOST_REMEMBERED)(self._read_controller)

    def reference_to(self, namespace: str, owner: Owner) -> dict[str, str]:
        """A ReplicaSet stands for its Deployment, where that can be read."""
        if owner.kind == "ReplicaSet":
            owner = self._above_if_readable(namespace, owner)
        return {
            "apiVersion": _API_VERSIONS.get(owner.kind, ""),
            "kind": owner.kind.partition(".")[0],
            "namespace": namespace,
            "name": owner.name,
            "uid": owner.uid,
        }

    def _above_if_readable(self, namespace: str, replica_set: Owner) -> Owner:
        try:
            return self._above(namespace, replica_set)
        except ApiError:
            return replica_set

    def _read_controller(self, namespace: str, replica_set: Owner) -> Owner:
        # Whoever made the pod wrote this name, so it goes in a query and not in the path.
        query = {"fieldSelector": f"metadata.name={replica_set.name}"}
        for found in self._client.items(f"/apis/apps/v1/namespaces/{namespace}/replicasets", query):
            controller = controller_of(found)
            if controller and found["metadata"]["uid"] == replica_set.uid:
                return Owner(controller["kind"], controller["name"], controller["uid"])
        return replica_set
