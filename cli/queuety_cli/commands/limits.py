"""The commands that show and change limits."""

from typing import TYPE_CHECKING

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    on_existing_queue,
    print_json,
    report,
)

if TYPE_CHECKING:
    from queuety_async import Queuety


@command("limits set", "group:ffmpeg 2")
@click.argument("name")
@click.argument("capacity", metavar="N", type=click.IntRange(min=0))
@on_existing_queue
async def set_limit(app: Queuety, name: str, capacity: int) -> None:
    """Override a limit's capacity in every worker, until it is reset.

    0 holds all its jobs. `limits` shows the names.
    """
    known = await _is_in_use(app, name)
    await app.set_limit(name, capacity)
    # A limit may be set before its first use, but a typo here would let jobs run on.
    report(f"Set {name} to {capacity:,}{'' if known else ', though no job is using it'}.")


@command("limits reset", "group:ffmpeg")
@click.argument("name")
@on_existing_queue
async def reset(app: Queuety, name: str) -> None:
    """Give a limit the capacity that its code declares."""
    known = await _is_in_use(app, name)
    await app.set_limit(name, None)
    report(f"{name} has the code's capacity." if known else f"{name} was not overridden.")


@command("limits release", "snooze:provider")
@click.argument("name")
@on_existing_queue
async def release(app: Queuety, name: str) -> None:
    """Forget what a rate, a snooze or a failure throttle has counted."""
    known = await _is_in_use(app, name)
    await app.release_limit(name)
    report(f"Released {name}." if known else f"{name} had counted nothing.")


@command("limits", "--format json", set_limit, reset, release)
@format_option
@on_existing_queue
async def limits(app: Queuety, as_json: bool) -> None:
    """Show the limits in use and the jobs that they hold, or change one."""
    records = await app.limits()
    if as_json:
        return print_json(records)
    from queuety_cli.views import overview

    overview.show_limits(records)


async def _is_in_use(app: Queuety, name: str) -> bool:
    kind, _, subject = name.strip().partition(":")
    return any(limit.name == f"{kind.lower()}:{subject}" for limit in await app.limits())


COMMANDS = [limits]
