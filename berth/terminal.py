"""Printing for people. Users' text is never read as markup, terminal codes or a new line."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runtime.errors import one_line

_WIDTH_WHEN_PIPED = 130
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))
_FEWEST_OF_A_UNIT = 2

Cell = str | list[str]
"""One line, or several."""


def say(text: Cell = "", *, style: str = "") -> None:
    _console().print(_plain(text, style), soft_wrap=True)


def heading(text: str) -> None:
    say(["", text], style="bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[Cell]], *, lines: bool = False) -> None:
    grid = Table(box=box.SQUARE if lines else box.SIMPLE_HEAD, show_lines=lines, show_edge=lines)
    for column in columns:
        grid.add_column(_plain(column), overflow="fold")
    for row in rows:
        grid.add_row(*map(_plain, row))
    _console().print(grid)


def age(seconds: float) -> str:
    """As kubectl shows one: 45s, 12m, 3h, 2d."""
    for size, unit in _UNITS:
        if seconds >= _FEWEST_OF_A_UNIT * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds // 1:.0f}s"


def _console() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_WIDTH_WHEN_PIPED)


def _plain(text: Cell, style: str = "") -> Text:
    return Text("\n".join(map(one_line, [text] if isinstance(text, str) else text)), style)
