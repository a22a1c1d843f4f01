"""`berth ungate` under an API server that turns writes away."""

from http import HTTPStatus

import pytest
from click.testing import CliRunner

from berth.commands import ungate
from berth.sandbox import objects
from kube.client import ApiError
from tests.support.rig import GATED, stored


class BusyClient:
    """It refuses a whole wave with a 429, and gives a write that waits its turn `answer`."""

    namespace = "ns"

    def __init__(self, answer):
        self._answer = answer

    def items(self, _path, _query):
        return [stored(objects.pod(name, **GATED)) for name in ("a", "b")]

    def write_all(self, writes):
        return enumerate(ApiError(HTTPStatus.TOO_MANY_REQUESTS, "busy") for _ in writes)

    def write(self, _write):
        if self._answer != HTTPStatus.OK:
            raise ApiError(self._answer, "refused")


@pytest.mark.parametrize(
    ("answer", "exit_code", "ungated"),
    [(HTTPStatus.OK, 0, 2), (HTTPStatus.NOT_FOUND, 0, 0), (HTTPStatus.FORBIDDEN, 1, 0)],
)
def test_a_pod_that_fairness_turns_away_is_tried_again(monkeypatch, answer, exit_code, ungated):
    monkeypatch.setattr(ungate, "Client", lambda _kubeconfig: BusyClient(answer))

    result = CliRunner().invoke(ungate.command)

    assert (result.exit_code, result.stdout.count("Ungated")) == (exit_code, ungated)
