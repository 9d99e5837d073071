"""The commands that show, save and remove schedules."""

from typing import TYPE_CHECKING, Any

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    on_existing_queue,
    print_json,
    report,
)
from queuety_cli.commands.job_options import job_options, seconds

if TYPE_CHECKING:
    from queuety_async import Queuety
    from queuety_cli.target import Target

_PAGE = 200


@command("schedules add", """digest:acme digest --cron '0 7 * * *' --payload '{"id": 7}'""")
@click.argument("name")
@click.argument("handler")
@click.option("--cron", metavar="EXPRESSION", help="Five fields, or @daily and the like.")
@click.option("--every", type=seconds, metavar="DURATION", help="In place of --cron.")
@click.option("--tz", metavar="ZONE", default="UTC", help="The zone of --cron (default UTC).")
@click.option(
    "--overlap",
    type=click.Choice(["allow", "skip"], case_sensitive=False),
    default="allow",
    help="skip drops a tick while the last one's job is unfinished.",
)
@job_options
def add(target: Target, name: str, payload: dict[str, Any] | None, **options: Any) -> None:
    """Save a schedule in the database, or replace the one of that name."""
    import asyncio

    from queuety_cli.sending import Sender

    timing = {option: options.pop(option) for option in ("cron", "every", "tz", "overlap")}
    if (timing["cron"] is None) == (timing["every"] is None):
        raise click.UsageError("give either --cron or --every")
    sender = Sender(target.load(), **options)
    if target.app:
        sender.check_name()
    asyncio.run(sender.save_schedule(name, payload or {}, timing))
    report(f"Saved the schedule {name!r}.")


@command("schedules remove", "digest:acme")
@click.argument("name")
@on_existing_queue
async def remove(app: Queuety, name: str) -> None:
    """Remove a saved schedule. The jobs of its past ticks stay."""
    if not await app.delete_schedule(name):
        raise click.ClickException(f"there is no saved schedule {name!r}")
    report(f"Removed the schedule {name!r}.")


@command("schedules", "--app myproject.jobs:app", add, remove)
@click.option("--limit", type=int, metavar="N", help=f"The most to show (in a table, {_PAGE}).")
@click.option("--after", metavar="NAME", help="Only later names: the next page.")
@format_option
@on_existing_queue
async def schedules(app: Queuety, limit: int | None, after: str | None, as_json: bool) -> None:
    """Show recurring jobs with their last and next runs, or change one."""
    if as_json:
        return print_json(await app.schedules(limit, after))
    from queuety_cli.views import overview

    records = await app.schedules(limit := _PAGE if limit is None else limit, after)
    overview.show_schedules(records, page_is_full=len(records) == limit)


COMMANDS = [schedules]
