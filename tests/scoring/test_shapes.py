import numpy as np
import pytest

from scoring.learning.shapes import Exposure, response_of
from scoring.learning.waves import Room

# Pods end at up to this share of the warm-up, which is 43% of the way through the last band.
AGE = 0.8


@pytest.mark.parametrize(
    ("weights", "likely"),
    [([10, 0, 0, 0, -8, 42], 11), ([10, 0, 0, 0, 0, 42], 28)],
    ids=["comes back from a pause", "goes on rising"],
)
def test_a_last_band_that_pods_end_in_is_a_ramp_unless_they_had_paused(weights, likely):
    exposure = Exposure(passed=np.full(6, 50.0), age=AGE, lives=50, long_lives=50)

    response = response_of(np.array(weights, float), 0.01 * np.eye(6), exposure, 0, 1)

    assert response.likely == pytest.approx(likely, abs=0.2)


@pytest.mark.parametrize(
    ("weights", "charged"),
    [([10, 0, 0, -8, 8, 0], 10), ([2, 0, 8, -8, 8, 0], 13)],
    ids=["all there at once", "late"],
)
def test_a_load_that_pauses_has_the_margin_of_a_late_one_only_if_it_is_late(weights, charged):
    exposure = Exposure(passed=np.full(6, 50.0), age=1.0, lives=50, long_lives=50)

    response = response_of(np.array(weights, float), 1e-4 * np.eye(6), exposure, 0, 1)

    assert response.cautious(guess=20, room=Room(headroom=500)) == pytest.approx(charged, abs=0.1)
