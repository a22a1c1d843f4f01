"""Pods that are charged differently must not share a refusal."""

import pytest

from berth.sandbox import objects
from tests.support.feed import STEP, WARM_UP, WINDOW, Feed, Load
from tests.support.rig import Rig

CORE = Load(cores=1)


def site_with_room_for(watts, budget=None):
    """A core is known to draw 10 W. A new Job's first is charged 42 W, and each other 104 W."""
    feed = Feed(sees=["usage"], budget={"toleranceQuery": "supply", **(budget or {})})
    feed.add(6, CORE, workload="old")
    feed.run(WARM_UP + 5 * WINDOW)
    feed.supply = feed.watts() + watts
    return feed.run(WINDOW)


def add_job(feed, name, pods=1, **fields):
    return feed.add(pods, CORE, workload=name, owner="Job", **fields)


@pytest.mark.parametrize("budget", [{}, {"shares": {"*": 1}}], ids=["by age", "by shares"])
@pytest.mark.parametrize("pause", [0, STEP], ids=["in one cycle", "once the others wait"])
def test_a_lone_job_does_not_share_the_refusal_of_pods_that_have_siblings(pause, budget):
    feed = site_with_room_for(215, budget)
    add_job(feed, "many", pods=5)
    feed.run(pause)
    [lone] = add_job(feed, "lone")

    feed.run(STEP)

    assert len(feed.bound("many")) == 2
    assert lone in feed.bound()


def test_a_pod_whose_sibling_arrives_does_not_go_on_sharing_the_refusal_of_a_lone_job():
    """With no other pod of its size in flight, the dearer one has the benefit of the doubt."""
    feed = site_with_room_for(65)
    add_job(feed, "first")
    add_job(feed, "lone")
    [second] = add_job(feed, "first")

    feed.run(STEP)

    assert second in feed.bound()
    assert feed.bound("lone") == {}


def test_a_token_request_in_each_container_is_not_taken_for_a_real_one():
    rig = Rig()
    tokens = [objects.container(name=name, requests={"cpu": "1m"}) for name in "ab"]

    rig.add("tokens", containers=tokens)
    rig.add("sized", requests={"cpu": "2m"})

    assert len(rig.engine.pods.queue.groups()) == 2


def test_a_backlog_of_lone_jobs_is_one_group():
    rig = Rig()

    for number in range(10):
        rig.add(f"p{number}", owner="Job", workload=f"job{number}x")

    assert len(rig.engine.pods.queue.groups()) == 1


def test_a_waiting_pod_that_gets_a_limit_leaves_the_group_of_those_without():
    rig = Rig()
    rig.add("plain", requests={"cpu": "1"})
    rig.add("limited", requests={"cpu": "1"})

    rig.pods["limited"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": "1"}
    rig.show("limited")

    assert len(rig.engine.pods.queue.groups()) == 2
