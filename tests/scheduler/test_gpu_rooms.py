"""Training jobs that Berth has never seen, under a budget that sums its nodes' meters."""

import pytest

from tests.support.feed import (
    GPU,
    POLL,
    WARM_UP,
    WATTS_FOR_A_GPU,
    WINDOW,
    Feed,
    Load,
    at_once,
    late,
    stepping,
)

IDLE = 8000
ROOM_FOR_GPUS = 48
TOLERANCE = IDLE + ROOM_FOR_GPUS * WATTS_FOR_A_GPU
QUIET_SECONDS = (67, 141, 100, 120, 80)

pytestmark = pytest.mark.slow


def gpu_room(sees=("meters",)):
    budget = {"tolerance": TOLERANCE, "unit": "W"}
    return Feed(sees=sees, budget=budget, idle=IDLE, nodes="abcdefghijkl", room={GPU: "8"})


def submit(feed, shares, shape=None):
    """A four-GPU job for each share of its GPUs' power."""
    names = []
    for share in shares:
        number = len(feed.loads)
        own_shape = shape or late(QUIET_SECONDS[number % len(QUIET_SECONDS)])
        load = Load(cores=0.1, gpus=4 * share, shape=own_shape)
        requests = {"cpu": "100m", GPU: "4"}
        names += feed.add(1, load, workload=f"job{number}x", owner="Job", requests=requests)
    return names


def with_a_fifth_device(name="example.com/fifth", amount="1000000", **settings):
    commoner = {f"example.com/nic{number}": "1" for number in range(4)}
    return Feed(room={**commoner, name: amount}, **settings)


def test_no_pod_is_evicted_for_what_such_a_device_is_only_guessed_to_draw():
    budget = {"toleranceQuery": "supply", "unit": "W"}
    feed = with_a_fifth_device(sees=["usage"], budget=budget, onBreach="evict")
    feed.supply = 2000
    for node in "abcabc":
        feed.add(1, Load(4), workload="busy", nodeName=node)
        feed.run(90)
    for node in "abc":
        requests = {"cpu": "100m", "example.com/fifth": "1"}
        feed.add(1, Load(0.1), workload="idle", nodeName=node, requests=requests)
    feed.run(700).supply = feed.watts() - 100

    assert feed.run(300).watts() <= feed.supply
    assert {name.partition("-")[0] for name in feed.rig.evicted} == {"busy"}


def test_a_resource_that_counts_mebibytes_is_one_device():
    feed = with_a_fifth_device(budget={"tolerance": 5000, "unit": "W"})
    feed.add(1, Load(1), workload="shared", requests={"cpu": "1", "example.com/fifth": "3000"})
    feed.run(POLL).add(5, Load(1), workload="plain")

    assert len(feed.run(POLL).bound()) == 6


def test_a_device_that_nothing_is_learnt_of_is_charged_all_the_same():
    budget = {"tolerance": TOLERANCE, "unit": "W"}
    feed = with_a_fifth_device(
        GPU, "8", sees=["meters"], budget=budget, idle=IDLE, nodes="abcdefghijkl"
    )
    submit(feed, [1] * 20)

    feed.run(6 * WARM_UP)

    assert GPU not in feed.rig.scorer.view.resources
    assert len(feed.bound()) >= 9
    assert feed.peak <= TOLERANCE


def test_most_of_the_room_is_given_out_once_the_first_jobs_have_been_watched():
    feed = gpu_room()
    submit(feed, [1] * 20)

    assert len(feed.run(WARM_UP + WINDOW).bound()) >= 9
    assert feed.run(WARM_UP).peak <= TOLERANCE


def test_the_first_jobs_may_be_in_a_light_first_phase():
    feed = gpu_room()
    submit(feed, [1] * 20, shape=stepping(6 * WINDOW, first_share=0.5))

    assert 0.8 * TOLERANCE <= feed.run(3 * WARM_UP).peak <= TOLERANCE


@pytest.mark.parametrize("sees", [(), ("meters",)], ids=["one meter", "node meters"])
@pytest.mark.parametrize("share", [0.02, 0.3])
def test_notebooks_that_hold_gpus_do_not_make_training_jobs_look_cheap(sees, share):
    feed = gpu_room(sees)
    submit(feed, [share] * 4, shape=at_once)
    # A partial scrape must not pass for how little the room can draw.
    feed.run(WARM_UP).idle = IDLE / 10
    feed.run(POLL).idle = IDLE
    feed.run(2 * WINDOW)

    submit(feed, [1] * 20)

    assert 0.8 * TOLERANCE <= feed.run(WARM_UP).peak <= TOLERANCE


def test_a_wave_of_the_hungriest_jobs_is_held_after_a_history_of_light_ones():
    feed = gpu_room()
    earlier = submit(feed, [0.4, 1, *[0.4] * 8])
    feed.run(2 * WARM_UP)
    for name in earlier:
        feed.end(name)
    feed.run(2 * WINDOW)

    submit(feed, [1] * 20)

    assert 0.9 * TOLERANCE <= feed.run(WARM_UP).peak <= TOLERANCE


def test_an_idle_job_beside_a_busy_one_does_not_halve_the_figure():
    feed = gpu_room()
    requests = {"cpu": "100m", GPU: "4"}
    for number, node in enumerate("abc"):
        for name, gpus in ((f"busy{number}x", 4), (f"idle{number}x", 0)):
            load = Load(cores=0.1, gpus=gpus, shape=late(67))
            feed.add(1, load, workload=name, owner="Job", requests=requests, nodeName=node)
    feed.run(WARM_UP)

    assert feed.rig.scorer.learnt.knowledge.watched_rows(feed.rig.scorer.view)[0].risen == {}


def test_a_job_with_a_busier_phase_to_come_keeps_its_room():
    feed = gpu_room()
    submit(feed, [1] * 3)
    feed.run(WARM_UP)

    submit(feed, [1] * 20, shape=lambda age: 0.4 if age < 0.8 * WARM_UP else 1.0)

    assert feed.run(2 * WARM_UP).peak <= TOLERANCE
