"""PriorityClasses that pods can name at once."""

from berth.sandbox.objects import pod
from berth.sandbox.processes import wait_for
from kube.client import ApiError, Client


def create_priority_class(api: Client, name: str, value: int, **fields: object) -> None:
    """Admission reads classes from a cache, and refuses a pod that comes before its class does."""
    body = {"metadata": {"name": name}, "value": value, **fields}
    api.post("/apis/scheduling.k8s.io/v1/priorityclasses", body)
    probe = pod("priority-probe", priorityClassName=name)

    def is_admitted() -> bool:
        try:
            api.post("/api/v1/namespaces/default/pods", probe, {"dryRun": "All"})
        except ApiError as error:
            if "no PriorityClass" not in str(error):
                raise
            return False
        return True

    wait_for(is_admitted, f"admission to know the PriorityClass {name}")
