"""The options that choose jobs, for `list` and for the commands that act on many."""

from collections.abc import Awaitable, Callable
from typing import Any

import click

from queuety_cli.commands.common import Callback, labels

STATUSES = ("pending", "processing", "completed", "buried", "cancelled")

_OPTIONS = [
    click.option("--status", type=click.Choice(STATUSES, case_sensitive=False)),
    click.option("--queue", metavar="NAME", help="Only jobs on this queue."),
    click.option("--handler", metavar="NAME", help="Only jobs of this handler or class."),
    click.option(
        "--meta",
        metavar="KEY=VALUE",
        multiple=True,
        callback=labels,
        help="Only jobs with this label. Repeatable.",
    ),
    click.option("--parent", type=int, metavar="ID", help="Only jobs that this job started."),
    click.option("--limit-name", metavar="NAME", help="Only jobs that this limit holds."),
    click.option(
        "--search", metavar="TEXT", help="Only jobs with this in the payload or last error."
    ),
    click.option("--before", type=int, metavar="ID", help="Only older jobs."),
]
dry_run_option = click.option("--dry-run", is_flag=True, help="Count the jobs, and change none.")


def filter_options(function: Callback) -> Callback:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, {})}


async def with_progress[T](
    label: str, act: Callable[..., Awaitable[T]], wanted: dict[str, Any]
) -> T:
    from queuety_cli.progress import progress_bar

    latest = [0, 0]

    def note(done: int, total: int) -> None:
        latest[:] = done, total

    with progress_bar(label, lambda: latest[1], lambda: latest[0]):
        return await act(on_progress=note, **wanted)
