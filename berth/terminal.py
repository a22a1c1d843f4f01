"""Printing for people. Users' text is never read as markup or as terminal codes."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_WIDTH_WHEN_PIPED = 130


def say(text: str = "", *, style: str = "") -> None:
    _console().print(_plain(text, style), soft_wrap=True)


def heading(text: str) -> None:
    say(f"\n{text}", style="bold")


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], *, lines: bool = False) -> None:
    grid = Table(box=box.SQUARE if lines else box.SIMPLE_HEAD, show_lines=lines, show_edge=lines)
    for column in columns:
        grid.add_column(_plain(column), overflow="fold")
    for row in rows:
        grid.add_row(*map(_plain, row))
    _console().print(grid)


def _console() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_WIDTH_WHEN_PIPED)


def _plain(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else "?" for c in text), style)
