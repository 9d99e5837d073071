"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    label: str, total: int | Callable[[], int] | None, done: Callable[[], int]
) -> Iterator[None]:
    """`done` is asked from another thread, at each redraw. It may outgrow `total`."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console, RenderableType
    from rich.live import Live
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    progress = Progress(*Progress.get_default_columns()[:-1], TimeElapsedColumn(), console=console)
    task = progress.add_task(label, total=None)

    def draw() -> RenderableType:
        so_far, goal = done(), total() if callable(total) else total
        progress.update(task, completed=so_far, total=max(goal, so_far) if goal else None)
        return progress.get_renderable()

    with Live(get_renderable=draw, console=console, transient=True, redirect_stdout=False):
        yield
