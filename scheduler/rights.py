"""Whether the scheduler has the rights to preempt, which may be granted or withdrawn as it runs."""

import time

from kube.client import ApiError, Client
from runtime.logs import logger

_log = logger("scheduler")

_CHECK_SECONDS = 60.0
_RETRY_SECONDS = 10.0
_REMEDY = "Allow deleting pods and watching poddisruptionbudgets, or pass --no-preemption."


class PreemptionRights:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._next_check = 0.0
        self._may_delete = False
        self._had_rights = True

    def doubt(self) -> None:
        self._next_check = 0.0

    def are_granted(self, *, sees_disruption_budgets: bool) -> bool:
        if time.monotonic() >= self._next_check:
            try:
                self._may_delete = self._client.may("delete", "pods")
            except ApiError:  # The last answer stands.
                self._next_check = time.monotonic() + _RETRY_SECONDS
            else:
                self._next_check = time.monotonic() + _CHECK_SECONDS
        has_rights = self._may_delete and sees_disruption_budgets
        if self._had_rights and not has_rights:
            _log.warning("preemption is off", remedy=_REMEDY)
        self._had_rights = has_rights
        return has_rights
