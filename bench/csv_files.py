"""Reading columns of measured data from CSV files."""

import csv
from pathlib import Path

import numpy as np

from runtime.errors import InputError, quote
from runtime.files import read_text
from scoring.model.arrays import Floats

_FIRST_LINE_UNDER_THE_HEADER = 2


def rows(path: Path, columns: list[str]) -> list[list[str]]:
    """For each row, its cells in those columns."""
    table = csv.DictReader(read_text(path).strip().splitlines())
    table.fieldnames = [name.strip() for name in table.fieldnames or ()]
    if lacking := [name for name in columns if name not in table.fieldnames]:
        raise InputError(f"{path} has no column {lacking[0]}. Separate its columns with commas.")
    found = [[(row[name] or "").strip() for name in columns] for row in table]
    if not found:
        raise InputError(f"{path} has no rows. Add some under its header.")
    return found


def numbers(path: Path, columns: list[str]) -> list[Floats]:
    """For each row, all the numbers in those columns."""
    found = []
    for line, cells in enumerate(rows(path, columns), _FIRST_LINE_UNDER_THE_HEADER):
        # An empty cell is kept, so that it is refused.
        words = [word for cell in cells for word in cell.split() or [cell]]
        try:
            found.append(np.array([float(word) for word in words]))
        except ValueError:
            raise InputError(
                f"{path}:{line}: {quote(','.join(cells))} is not all numbers. Mend it."
            ) from None
    return found
