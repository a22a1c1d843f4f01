import pytest

from berth.sandbox.objects import container, pod
from kube.quantity import INT64_MAX, nano_units, whole_units
from kube.resources import pod_requests
from runtime.durations import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("500ms", 0.5), ("1m30s", 90), ("1.5h", 5400), ("0", 0), (0, 0), (" 8s ", 8), (".5s", 0.5)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["10", 10, "-1s", "1d", "s", "", "1 s", True, "9" * 400 + "h"])
def test_bad_durations(text):
    with pytest.raises(ValueError, match=r"no unit|not a duration|too long"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "100m", 100),
        ("cpu", "0.1", 100),
        ("cpu", 2, 2000),
        ("cpu", "1n", 1),
        ("cpu", "1500u", 2),
        ("cpu", "1e-3", 1),
        ("cpu", "+.5", 500),
        ("memory", "1.5Gi", 1610612736),
        ("memory", "1G", 10**9),
        ("memory", "129E6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1Ei", 2**60),
        ("memory", "100m", 1),
        ("memory", "5.", 5),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "1e999999999", INT64_MAX),
        ("memory", "1e-999999999", 1),
    ],
)
def test_quantities_are_exact_and_round_up(resource, text, amount):
    assert whole_units(resource, nano_units(text)) == amount


@pytest.mark.parametrize("text", ["", "1K", "1GB", "1 Gi", "Gi", "1e", "1.2.3", "0x10"])
def test_bad_quantities(text):
    with pytest.raises(ValueError, match="not a quantity"):
        nano_units(text)


def cpu(name, amount, **fields):
    return container(name, {"cpu": amount}, **fields)


def sidecar(name, amount):
    return cpu(name, amount, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [cpu("a", "500u"), cpu("b", "500u")]}, 1),
        ({"initContainers": [cpu("i", "3"), cpu("j", "2")]}, 3000),
        ({"initContainers": [sidecar("s", "2"), cpu("i", "3")]}, 5000),
        ({"initContainers": [cpu("i", "4"), sidecar("s", "2")]}, 4000),
        ({"initContainers": [cpu("i", "1"), sidecar("s", "2")]}, 3000),
        ({"resources": {"requests": {"cpu": "6"}}, "overhead": {"cpu": "250m"}}, 6250),
    ],
)
def test_pod_requests(spec, millicores):
    assert pod_requests(pod("p", requests={"cpu": "1"}, **spec)) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("wanted", "reason", "millicores"),
    [("1", "", 3000), ("9", "Deferred", 9000), ("9", "Infeasible", 3000)],
)
def test_a_resizing_pod_holds_the_larger_size_unless_infeasible(wanted, reason, millicores):
    resizing = pod("p", requests={"cpu": wanted})
    held = {"resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "3"}}
    resizing["status"] = {
        "containerStatuses": [{"name": "app", **held}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }

    assert pod_requests(resizing) == {"cpu": millicores}
