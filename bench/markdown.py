"""Printing results as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence


def median(values: Iterable[float], style: str = ",.0f") -> str:
    return format(statistics.median(values), style)


def ratio(ours: Iterable[float], theirs: Iterable[float]) -> str:
    """Round by round: the median, then the range."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def compared(ours: Sequence[float], theirs: Sequence[float], style: str) -> str:
    """A peer's median, and Berth's ratio to it."""
    return f"{median(theirs, style)}: {ratio(ours, theirs)}"


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print_title(title)
    print_header(columns)
    for row in rows:
        print_row(row)


def print_title(title: str) -> None:
    print(f"\n### {title}\n")


def print_header(columns: Sequence[str]) -> None:
    """The first column names each row. The rest hold figures, so they align to the right."""
    print_row(columns)
    print("|---|" + "--:|" * (len(columns) - 1))


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
