import pytest

from kube.pacing import Pacer

EVENTS = 1200
HANDLING = 0.0002


def pauses_and_worst_delay(apart):
    pacer = Pacer()
    now = 0.0
    pauses = 0
    delays = []
    for number in range(EVENTS):
        arrived = max(now, number * apart)
        delays.append(arrived - number * apart)
        pause = pacer.pause_after(1, arrived=arrived, handled=arrived + HANDLING)
        pauses += bool(pause)
        now = arrived + HANDLING + pause
    return pauses, max(delays)


@pytest.mark.parametrize("apart", [0.0, 0.25], ids=["a backlog", "a trickle"])
def test_only_a_burst_is_paused(apart):
    assert pauses_and_worst_delay(apart)[0] == 0


@pytest.mark.parametrize("apart", [0.002, 0.01, 0.1])
def test_a_burst_is_read_in_batches_and_never_falls_further_behind(apart):
    pauses, delay = pauses_and_worst_delay(apart)

    assert 0 < pauses <= EVENTS / 12
    assert delay < 0.051
