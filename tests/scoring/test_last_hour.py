"""The points of the page's plots."""

import math

import numpy as np
import pytest

from scoring.server.last_hour import LastHour

SITE = ("feed", "")


@pytest.mark.parametrize(
    ("readings", "shown"),
    [([130], 130), ([math.nan], math.nan), ([math.nan, 130, math.nan], 130), ([10], 50)],
)
def test_a_point_has_the_worst_of_its_seconds(readings, shown):
    hour = LastHour()
    for second in range(4000):
        is_odd_one = 0 <= second - 1000 < len(readings)
        measured = readings[second - 1000] if is_odd_one else 50
        hour.add({SITE: 0}, np.array([[measured], [0], [100.0]]), second)

    points = hour.of(SITE, 4000)

    assert len(points) == 241
    assert {str(point[1]) for point in points} == {"50.0", str(float(shown))}
