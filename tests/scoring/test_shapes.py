import numpy as np
import pytest

from scoring.learning.shapes import Exposure, response_of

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
