"""Fixtures on the real sandbox. If it cannot start, the tests that need it fail."""

import gc
import logging

import pytest
import structlog
from hypothesis import HealthCheck, settings

from berth.sandbox import servers
from berth.sandbox.control_plane import ControlPlane
from berth.sandbox.core import Sandbox
from tests.support.forks import fork_or_execute
from tests.support.lab import Lab, Metrics
from tests.support.paths import EXAMPLES

settings.register_profile(
    "berth", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("berth")
# For code that runs in the tests' own process. Unconfigured, it would render every debug line.
structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
# No full collections. One can stall the exporter for longer than a scrape may take, and then
# Prometheus drops every series until the next.
gc.set_threshold(10_000, 10, 2**30)


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(launch=fork_or_execute) as sandbox:
        sandbox.env["GOGC"] = "400"  # The tests are short of CPU, and not of memory.
        sandbox.env["PYTHONFAULTHANDLER"] = "1"  # Or a crash in a library would leave no word.
        yield sandbox


@pytest.fixture(scope="session")
def metrics(sandbox):
    return Metrics(sandbox)


@pytest.fixture(scope="session")
def plane(sandbox, metrics):
    return ControlPlane(sandbox)


@pytest.fixture(scope="session")
def webhook(plane):
    """Registered with the API server, and configured with the example profiles."""
    server = servers.start_webhook(plane, [f"--config={EXAMPLES / 'webhook-config.yaml'}"])
    server.process.wait_ready()
    servers.register_webhook(plane, server.url)
    return server


@pytest.fixture
def lab(plane, metrics):
    """An empty cluster, and the means to fill it."""
    lab = Lab(plane, metrics)
    yield lab
    lab.clean_up()


def pytest_collection_modifyitems(items):
    for item in items:
        if {"sandbox", "start_demo"} & set(item.fixturenames):
            item.add_marker("sandbox")
