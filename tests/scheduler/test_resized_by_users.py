"""A user may resize a throttled pod before shedding has seen its own write."""

import pytest

from kube.objects import format_time
from kube.throttled import Size, resources_of, sizes_of
from tests.support.feed import POLL, STEP, TRUE_IMPACT, WINDOW, Feed, Load

OWN_SIZE = Size(request=4000, limit=5000)


def resize_as_a_user(rig, name, size):
    pod = rig.pods[name]
    pod["spec"]["containers"][0]["resources"] = resources_of(size)
    resources = {"f:requests": {"f:cpu": {}}, "f:limits": {"f:cpu": {}}}
    entry = {
        "manager": "kubectl-patch",
        "subresource": "resize",
        "time": format_time(rig.now),
        "fieldsV1": {"f:spec": {"f:containers": {'k:{"name":"app"}': {"f:resources": resources}}}},
    }
    pod["metadata"]["managedFields"] = [entry]
    rig.show(name)


def just_cut():
    feed = Feed(budget={"toleranceQuery": "supply", "impact": TRUE_IMPACT}, onBreach="throttle")
    [name] = feed.add(1, Load(4), annotations={"berth.dev/throttle": "25%"}, nodeName="a")
    feed.rig.pods[name]["spec"]["containers"][0]["resources"] = resources_of(OWN_SIZE)
    feed.run(WINDOW).supply = 330
    for _ in range(2 * WINDOW // STEP):
        if feed.run(STEP).throttled():
            return feed, name
    pytest.fail("the pod was never throttled")


@pytest.mark.parametrize(
    "size", [Size(request=3500, limit=6000), OWN_SIZE], ids=["new", "as it was"]
)
def test_shedding_does_not_wait_for_a_cut_that_a_user_has_replaced(size):
    feed, name = just_cut()
    resize_as_a_user(feed.rig, name, size)
    feed.supply = 315

    feed.run(POLL + 2 * STEP)

    assert sizes_of(feed.rig.pods[name])["app"].limit < size.request
