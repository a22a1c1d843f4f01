import pytest
from msgspec import structs

from scoring.learning.lives import Lives
from scoring.learning.pod_series import PodSeries
from scoring.model.pod_info import PodInfo
from scoring.model.running import Running, Start

STEP, WINDOW, WARM_UP = 15, 60, 600
RAMP = 300
POD = PodInfo(key="ns/p", uid="1", workload="render", requests={"cpu": 2000})


def following(query="cores"):
    lives = Lives(["cpu", "memory"], step=STEP, window=WINDOW, warm_up=WARM_UP)
    return lives, PodSeries(lives, query, step=STEP, window=WINDOW)


def running(starts):
    by_node = {"pods": None, "requests": None, "is_throttled": None}
    return Running(starts=starts, endings={}, has_stalled=False, **by_node)


@pytest.mark.parametrize(("outage", "watched_at"), [((), [2.0]), (range(45, WARM_UP + STEP), [])])
def test_a_pod_that_ramps_through_an_outage_does_not_make_its_workload_cheap(outage, watched_at):
    lives, series = following()
    start = Start(at=0, column=0, pod=POD, template=POD.template)
    for now in range(0, 2 * WARM_UP, STEP):
        lives.observe(now, running([start]), {"a": 0})
        series.observe({} if now in outage else {POD.key: 2 * min(now / RAMP, 1)})

    lives.observe(2 * WARM_UP, running([]), {"a": 0})

    assert [each.apart.mean for each in series.observe({}).values()] == watched_at


def seen_of(curves):
    """Each pod's draw is a function of its age. They all start together."""
    lives, series = following()
    pods = [structs.replace(POD, key=f"ns/{at}", uid=str(at)) for at in range(len(curves))]
    starts = [Start(at=0, column=0, pod=pod, template=POD.template) for pod in pods]
    for now in range(0, WARM_UP + 3 * STEP, STEP):
        lives.observe(now, running(starts), {"a": 0})
        seen = series.observe({pod.key: each(now) for pod, each in zip(pods, curves, strict=True)})
    return seen[POD.template]


def changing(before, after, at):
    return lambda age: before if age < at else after


def test_ups_and_downs_cancel_under_a_budget_and_not_on_a_node():
    seen = seen_of([changing(1, 9, at=200), changing(9, 1, at=200)] * 3)

    assert (seen.together.mean, seen.together.is_prompt) == (5, True)
    assert (seen.apart.mean, seen.apart.took) == (9, 195)


def test_one_pod_that_changes_its_level_does_not_make_its_workload_late():
    together = seen_of([changing(1, 9, at=300), *[lambda _: 2] * 3]).together

    assert (together.mean, together.is_prompt) == (3.75, True)


@pytest.mark.parametrize("pods", [1, 2, 3, 10])
def test_a_late_load_is_waited_for_however_few_pods_show_it(pods):
    together = seen_of([changing(0, 4, at=240)] * pods).together

    assert (together.mean, together.is_prompt) == (4, False)
    assert 240 - STEP <= together.took <= 240 + STEP


@pytest.mark.parametrize(("quiet_for", "at_once"), [(0, 2.0), (75, 0.0)])
def test_a_rate_shows_whether_a_young_pod_was_busy_from_its_start(quiet_for, at_once):
    lives, series = following("rate(seconds[2m])")
    start = Start(at=0, column=0, pod=POD, template=POD.template)

    for now in range(0, 4 * WINDOW, STEP):
        lives.observe(now, running([start]), {"a": 0})
        seen = series.observe({POD.key: 2 * min(max(now - quiet_for, 0) / 120, 1)})

    together = seen[POD.template].together
    assert (together.mean, together.highest_at_once) == (2, at_once)
