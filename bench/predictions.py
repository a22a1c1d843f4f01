"""`python -m bench.predictions FOLDER`: the learner's error on measured series.

sbc_load_temperature.csv  run, t_s, cpu_percent, temp_c
kepler_server_power.csv   t_s, bpf_cpu_time, platform_watts
"""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from bench.csv_files import numbers, rows
from bench.markdown import print_row
from runtime.errors import InputError
from scoring.learning.bounds import CPU
from scoring.learning.metric_model import Readings
from scoring.learning.node_load import LoadTracker, Use
from scoring.learning.node_model import NodeModel
from scoring.model.arrays import Floats

# In seconds.
_WINDOW = 60.0
_STEP = 15.0
_SHORTEST_LAG = 1e-9
_SHORTEST_RUN = 8 * _STEP
# From a board's ideal temperature to its worst.
_SPAN_DEGREES = 50
# The learner follows two resources, of which these series measure only CPU.
_RESOURCES = 2
# What a whole node is first taken to add to the metric.
_FIRST_GUESS_IN_SPANS = 2
_NINTH_DECILE = 90


class _Fit(NamedTuple):
    gain: float
    """What a whole node's CPU adds to the metric."""
    lag_seconds: float


def _errors(times: Floats, load: Floats, values: Floats, span: float, part: float) -> Floats:
    """The mean error over a run's last part, of the prediction and of assuming no change.

    First from the last fitted reading alone; then from each reading a window before, as in use.
    """
    grid = np.arange(times[0], times[-1], _STEP)
    # Each load is the mean since the sample before, so it is averaged by way of its integral.
    work = np.interp(grid, times, np.cumsum(np.append(0, np.diff(times) * load[1:])))
    load = np.diff(work) / _STEP
    values = np.interp(grid[1:], times, values)
    last = int(part * len(load))
    fit = _fit(load[: last + 1], values[: last + 1], span)
    lagged = _lagged(load, fit.lag_seconds)

    found = []
    ahead = round(_WINDOW / _STEP)
    ends = np.arange(last + 1, len(load))
    for starts in (np.full_like(ends, last), ends - ahead):
        change = values[ends] - values[starts]
        predicted = fit.gain * (lagged[ends] - lagged[starts])
        found += [np.abs(predicted - change).mean(), np.abs(change).mean()]
    return np.array(found)


def _fit(load: Floats, values: Floats, span: float) -> _Fit:
    """Both are by step, and the load is a share of the node."""
    tracker = LoadTracker(_WINDOW / _STEP, ranges=[0] * _RESOURCES, are_rates=[False] * _RESOURCES)
    model = NodeModel(tracker.pace)
    guess = np.full((1, _RESOURCES), _FIRST_GUESS_IN_SPANS * span)
    nodes = ["node"]
    classes = np.zeros(1, np.int64)
    for share, value in zip(load, values, strict=True):
        use = Use(shares=np.array([[share], [0.0]]), is_measured=np.ones((_RESOURCES, 1), bool))
        readings = Readings(
            keys=nodes, values=np.array([value]), spans=np.array([span]), guess=guess
        )
        figures = model.observe(readings, tracker.observe(nodes, classes, use)).gains
    return _Fit(gain=figures.likely[0, CPU], lag_seconds=figures.lag[0] * _WINDOW)


def _lagged(load: Floats, lag_seconds: float) -> Floats:
    """Through a first-order lag."""
    kept = np.exp(-_STEP / max(lag_seconds, _SHORTEST_LAG))
    lagged = load.copy()
    for at in range(1, len(load)):
        lagged[at] = kept * lagged[at - 1] + (1 - kept) * load[at]
    return lagged


def _boards(folder: Path, part: float) -> Floats:
    path = folder / "sbc_load_temperature.csv"
    runs = defaultdict(list)
    for run, *cells in rows(path, ["run", "t_s", "cpu_percent", "temp_c"]):
        if all(cells):
            runs[run].append([float(cell) for cell in cells])
    series = (np.array(samples).T for samples in runs.values())
    return np.array(
        [
            _errors(times, percent / 100, heat, _SPAN_DEGREES, part)
            for times, percent, heat in series
            if times[-1] - times[0] > _SHORTEST_RUN
        ]
    )


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--part", type=click.FloatRange(0.5, 0.85), default=0.67, show_default=True)
def main(folder: Path, part: float) -> None:
    """Fit on each run's first part, and judge on the rest."""
    try:
        boards = _boards(folder, part)
        columns = ["t_s", "bpf_cpu_time", "platform_watts"]
        times, cpu, watts = np.array(numbers(folder / "kepler_server_power.csv", columns)).T
    except (InputError, ValueError) as error:
        raise click.UsageError(str(error)) from None
    server = _errors(times, cpu / cpu.max(), watts, np.ptp(watts), part)
    by_name = {
        f"{len(boards)} boards, median, °C": np.median(boards, axis=0),
        "The same, ninth decile": np.percentile(boards, _NINTH_DECILE, axis=0),
        f"One server, of {watts.mean():.0f} W": server,
    }
    print_row(["", "From the fitted part", "No change", "A window ahead", "No change"])
    for name, found in by_name.items():
        print_row([name, *(f"{each:.1f}" for each in found)])


if __name__ == "__main__":
    main()
