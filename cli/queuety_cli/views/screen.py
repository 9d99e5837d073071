"""The one way to rich. Every string passes as inert `Text`, so none is taken for markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import click
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from queuety_async import JobStatus
from queuety_cli.text import indented, inert, moment

_ROOMY = 100
_MOST_ROWS_FITTED = 500
_UNWRAPPED = 10_000
_COLOURS = {
    JobStatus.PROCESSING: "cyan",
    JobStatus.COMPLETED: "green",
    JobStatus.BURIED: "red",
    JobStatus.CANCELLED: "dim",
}


def say(sentence: str = "", style: str = "") -> None:
    """One line."""
    _print(Text(inert(sentence), style))


def quote(text: str) -> None:
    """Several lines of a user's text."""
    _print(Text(indented(text)))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is that of a column of numbers."""
    cells = [[*map(_cell, row)] for row in rows]
    if len(cells) > _MOST_ROWS_FITTED:
        return _long_table(headings, [[cell.plain for cell in row] for row in cells])
    columns = [
        Column(name.lstrip(">"), justify="right" if name[0] == ">" else "left", overflow="fold")
        for name in headings
    ]
    gap = 1 if _console().width >= _ROOMY else 0
    grid = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, gap, 0, 0)
    )
    for row in cells:
        grid.add_row(*row)
    _print(grid)


def facts(values: Mapping[str, object]) -> None:
    """Names beside their values. Those without one are left out."""
    grid = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in values.items():
        if value is not None and value != "":
            grid.add_row(name, _cell(value))
    _print(grid)


def _long_table(headings: Sequence[str], rows: list[list[str]]) -> None:
    """Only padded, since rich takes about a second to fit 2,000 rows to the screen."""
    rows = [[name.lstrip(">") for name in headings], *rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, heading: str, width: int) -> str:
        padding = " " * (width - cell_len(text))
        return padding + text if heading[0] == ">" else text + padding

    lines = ["  ".join(map(padded, row, headings, widths, strict=True)).rstrip() for row in rows]
    click.echo("\n".join(lines))


def _cell(value: object) -> Text:
    match value:
        case None:
            return Text("-", "dim")
        case JobStatus():
            return Text(value, _COLOURS.get(value, ""))
        case datetime():
            return Text(moment(value))
    return Text(inert(str(value)))


def _console() -> Console:
    # In a pipe each row stays on one line, for grep.
    return Console(width=None if sys.stdout.isatty() else _UNWRAPPED)


def _print(renderable: RenderableType) -> None:
    console = _console()
    with console.capture() as captured:
        console.print(renderable)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
