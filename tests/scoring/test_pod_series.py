import pytest

from scoring.learning.lives import Lives
from scoring.learning.pod_series import PodSeries
from scoring.model.ledger import Start
from scoring.model.pod_info import PodInfo

STEP, WINDOW, WARM_UP = 15, 60, 600
RAMP = 300
POD = PodInfo(key="ns/p", uid="1", workload="render", requests={"cpu": 2000})


@pytest.mark.parametrize(("outage", "watched_at"), [((), [2.0]), (range(45, WARM_UP + STEP), [])])
def test_a_pod_that_ramps_through_an_outage_does_not_make_its_workload_cheap(outage, watched_at):
    lives = Lives(["cpu", "memory"], step=STEP, window=WINDOW, warm_up=WARM_UP)
    series = PodSeries(lives, delay=STEP, window=WINDOW)
    start = Start(at=0, column=0, pod=POD, template=POD.template)
    for now in range(0, 2 * WARM_UP, STEP):
        lives.observe(now, [start], {"a": 0})
        series.observe({} if now in outage else {POD.key: 2 * min(now / RAMP, 1)})

    lives.observe(2 * WARM_UP, [], {"a": 0})

    assert [each.mean for each in series.observe({}).values()] == watched_at
