"""A user's mistake gets a message and exit code 2."""

import socket
from pathlib import Path

import pytest

from tests.support.cli import berth


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scheduler --listen 8080", '"8080" is not HOST:PORT'),
        ("scheduler --scorer-url 127.0.0.1:1", "has no scheme"),
        ("scheduler --lease-duration 15", "has no unit; write 15s"),
        ("scheduler --scheduler-name My_Scheduler", "is not a name"),
        ("scheduler --kubeconfig /no/such", "There is no kubeconfig at /no/such"),
        ("scheduler --kubeconfig /etc/passwd", "is unusable"),
        ("scorer --config /no/such", "/no/such: No such file"),
        ("webhook --tls-cert-file /etc/passwd --tls-key-file /etc/passwd", "pair in PEM format"),
        ("mutate -f - --annotation eco", "write KEY=VALUE"),
    ],
)
def test_unusable_flags(arguments, message):
    result = berth(*arguments.split(), env={"HOME": "/no/such"})

    assert result.returncode == 2
    assert message in result.stderr


def test_a_port_in_use(plane):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = berth("scheduler", "--listen", address, "--kubeconfig", plane.kubeconfig)

    assert result.returncode == 2
    assert f"Cannot listen on {address}: Address already in use" in result.stderr


def test_the_webhook_loads_no_numpy(webhook):
    master = webhook.process.pid
    workers = Path(f"/proc/{master}/task/{master}/children").read_text().split()

    assert len(workers) == 2
    for pid in workers:
        libraries = Path(f"/proc/{pid}/maps").read_text()
        assert "orjson" in libraries
        assert "numpy" not in libraries
