"""With no usage query, what light workloads drew must not make a heavy newcomer look cheap."""

import pytest

from tests.support.feed import GPU, STEP, WARM_UP, WINDOW, Feed, Load, late, made_once, stepping
from tests.support.snapshots import config_of
from tests.support.specs import metric

pytestmark = pytest.mark.slow

CORE = Load(cores=1, shape=late(140))
TRAINING = Load(cores=8, gpus=8, shape=late(140))
ROOM_FOR_SIX = 8000 + 6.5 * 3280


def after_light_jobs(feed, load, requests):
    for number in range(30):
        node = "abcd"[number % 4]
        fields = {"owner": "Job", "image": "notebook", "requests": requests, "nodeName": node}
        feed.add(1, load, workload=f"light{number}x", **fields)
        feed.run(STEP)
    return feed.run(WARM_UP + WINDOW)


@made_once
def cpu_site():
    return after_light_jobs(Feed(nodes="abcd"), Load(cores=0.02), {"cpu": "1"})


@made_once
def gpu_room(*sees):
    budget = {"tolerance": ROOM_FOR_SIX, "unit": "W"}
    feed = Feed(sees=sees, budget=budget, idle=8000, nodes="abcdefghijklmnop", room={GPU: "8"})
    return after_light_jobs(feed, Load(cores=0.1, gpus=0.03), {"cpu": "1", GPU: "1"})


def add_jobs(feed, count, load, image="trainer", **fields):
    for number in range(count):
        named = {"workload": f"job{number}x", "image": image.format(number)}
        feed.add(1, load, owner="Job", **named, **fields)


@pytest.mark.parametrize(
    ("load", "fields"),
    [
        (CORE, {}),
        (CORE, {"image": "trainer-{}"}),
        (CORE, {"image": "notebook", "command": ["torchrun"]}),
        (CORE, {"requests": {}}),
        (CORE._replace(starts_after=3 * WINDOW, backs_off="ImagePullBackOff"), {}),
    ],
    ids=["one image", "an image each", "another program", "no requests", "in a back-off"],
)
def test_a_burst_of_separate_late_jobs_is_held(load, fields):
    feed = cpu_site()

    add_jobs(feed, 30, load, **fields)

    assert 320 <= feed.run(WARM_UP + 3 * WINDOW).peak <= 500


@pytest.mark.parametrize(
    ("sees", "shape"), [([], stepping(300)), (["meters"], late(140))], ids=["one meter", "meters"]
)
def test_notebooks_do_not_make_training_jobs_look_cheap(sees, shape):
    feed = gpu_room(*sees)

    add_jobs(feed, 12, TRAINING._replace(shape=shape))

    assert len(feed.run(24 * WINDOW).bound("job")) == 6


def test_the_workers_of_one_job_are_held_though_notebooks_ran_its_image():
    feed = gpu_room()

    feed.add(12, TRAINING, workload="job", owner="Job", image="notebook")

    assert 4 <= len(feed.run(WARM_UP).bound("job")) <= 6


@pytest.mark.parametrize("owner", ["ReplicaSet", "Job"])
def test_one_of_several_that_started_together_is_not_scaled_up_as_a_light_one(owner):
    feed = cpu_site()
    for number in range(9):
        feed.add(1, CORE, workload=f"job{number}x", owner=owner, image="trainer")
    feed.run(WARM_UP + 3 * WINDOW)

    feed.add(30, CORE, workload="job0x", owner=owner, image="trainer")

    assert 420 <= feed.run(5 * WINDOW).peak <= 500


def test_another_job_of_a_light_image_is_soon_charged_less_than_one_of_a_new_image():
    feeds = {image: cpu_site() for image in ("notebook", "trainer")}
    for image, feed in feeds.items():
        add_jobs(feed, 60, Load(cores=0.02), image=image, requests={"cpu": "1"})

    bound = {image: len(feed.run(3 * WINDOW).bound("job")) for image, feed in feeds.items()}

    assert bound["notebook"] > 2 * bound["trainer"]


def test_a_job_of_a_known_image_does_not_wait_behind_one_that_only_looks_like_it():
    feed = gpu_room()
    add_jobs(feed, 12, TRAINING)
    feed.run(STEP)

    requests = {"cpu": "8", GPU: "8"}
    [notebook] = feed.add(1, Load(cores=0.1), owner="Job", image="notebook", requests=requests)

    assert notebook in feed.run(STEP).bound()


def test_a_new_workload_starts_on_its_likely_draw_at_a_site_that_is_nearly_full_and_settled():
    feed = Feed(budget={"unit": "W"})
    feed.add(60, Load(cores=0.31), requests={"cpu": "1"}, nodeName="a")
    feed.run(WARM_UP + 3 * WINDOW)

    [new] = feed.add(1, Load(cores=0.1), workload="web", requests={"cpu": "1"})

    assert (feed.watts(), new in feed.run(STEP).bound()) == (pytest.approx(486), True)


def test_a_job_of_a_heavy_image_is_not_tried_out_on_the_likely_draw_of_light_ones():
    feed = cpu_site()
    add_jobs(feed, 19, CORE, nodeName="a")
    feed.run(WARM_UP + 3 * WINDOW)

    [another] = feed.add(1, CORE, workload="another", owner="Job", image="trainer")

    assert (feed.watts(), another in feed.run(WINDOW).bound()) == (pytest.approx(496), False)


def test_a_figure_that_is_at_the_first_guess_already_is_not_doubted_again():
    feed = after_light_jobs(Feed(nodes="abcd", budget={"unit": "W"}), Load(cores=0), {"cpu": "2"})
    feed.add(3, Load(cores=2), workload="unsized", requests={}, nodeName="a")
    feed.run(4 * WINDOW)

    feed.add(10, Load(cores=0.02), workload="web", requests={"cpu": "1"})

    assert len(feed.run(7 * WINDOW).bound("web")) >= 5


def test_a_limit_that_is_switched_off_while_images_come_and_go_is_learnt_again():
    def config(*, limit):
        heat = {"heat": metric("degrees", 40, 90, limit=limit)}
        return {"metrics": heat, "clusterMetrics": {}}

    def switch(*, limit):
        usage = {"inFlight": {"usage": {"cpu": "cores"}}, "podUsage": "pod_cores"}
        feed.rig.scorer.set_results(config_of(**usage, **config(limit=limit)), {})

    feed = Feed(**config(limit=True))
    feed.add(1, Load(cores=0.5), owner="Job", image="old", nodeName="a")
    feed.run(2 * WARM_UP + 5 * WINDOW)
    switch(limit=False)
    add_jobs(feed, 8, Load(cores=0.1), image="new-{}", nodeName="b")
    feed.run(WINDOW)

    switch(limit=True)
    [later] = feed.add(1, Load(cores=0.1), workload="later")

    assert later in feed.run(WINDOW).bound()
