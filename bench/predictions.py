"""`python -m bench.predictions FOLDER`: the learner's error on measured series.

sbc_load_temperature.csv  run, t_s, cpu_percent, temp_c
kepler_server_power.csv   t_s, bpf_cpu_time, platform_watts
"""

from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from bench.csv_files import numbers, rows
from runtime.errors import InputError
from scoring.learning.bounds import CPU
from scoring.learning.metric_models import NodeModel, Readings
from scoring.learning.node_load import LoadTracker, Use
from scoring.model.arrays import Floats

# In seconds.
_WINDOW = 60.0
_STEP = 15.0
_SHORTEST_LAG = 1e-9
_SHORTEST_RUN = 8 * _STEP
# From a board's ideal temperature to its worst.
_SPAN_DEGREES = 50


def errors(times: Floats, load: Floats, values: Floats, span: float, part: float) -> Floats:
    """The mean error over a run's last part, of the prediction and of assuming no change.

    First from the last fitted reading alone; then from each reading a window before, as in use.
    """
    grid = np.arange(times[0], times[-1], _STEP)
    # Each load is the mean since the sample before, so it is averaged by way of its integral.
    work = np.interp(grid, times, np.cumsum(np.append(0, np.diff(times) * load[1:])))
    load = np.diff(work) / _STEP
    values = np.interp(grid[1:], times, values)
    last = int(part * len(load))
    tracker = LoadTracker(_WINDOW / _STEP, ranges=[0, 0], are_rates=[False, False])
    model = NodeModel(tracker.pace)
    guess = np.full((1, 2), 2 * span)
    node = ["node"]
    for at in range(last + 1):
        use = Use(np.array([[load[at]], [0.0]]), np.ones((2, 1), dtype=bool))
        readings = Readings(node, values[at : at + 1], np.array([span]), guess)
        figures = model.observe(readings, tracker.observe(node, np.zeros(1, np.int64), use)).gains
    kept = np.exp(-_STEP / max(figures.lag[0] * _WINDOW, _SHORTEST_LAG))
    lagged = load.copy()
    for at in range(1, len(load)):
        lagged[at] = kept * lagged[at - 1] + (1 - kept) * load[at]
    found = []
    ahead = round(_WINDOW / _STEP)
    ends = np.arange(last + 1, len(load))
    for starts in (np.full_like(ends, last), ends - ahead):
        change = values[ends] - values[starts]
        predicted = figures.likely[0, CPU] * (lagged[ends] - lagged[starts])
        found += [np.abs(predicted - change).mean(), np.abs(change).mean()]
    return np.array(found)


def _boards(folder: Path, part: float) -> Floats:
    path = folder / "sbc_load_temperature.csv"
    runs = defaultdict(list)
    for run, *cells in rows(path, ["run", "t_s", "cpu_percent", "temp_c"]):
        if all(cells):
            runs[run].append([float(cell) for cell in cells])
    series = (np.array(samples).T for samples in runs.values())
    return np.array(
        [
            errors(times, percent / 100, heat, _SPAN_DEGREES, part)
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
    print("| | From the fitted part | No change | A window ahead | No change |")
    for name, found in {
        f"{len(boards)} boards, median, °C": np.median(boards, axis=0),
        "The same, ninth decile": np.percentile(boards, 90, axis=0),
        f"One server, of {watts.mean():.0f} W": errors(
            times, cpu / cpu.max(), watts, np.ptp(watts), part
        ),
    }.items():
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in found)} |")


if __name__ == "__main__":
    main()
