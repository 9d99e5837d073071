"""The commands that send something to the queue."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TextIO

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    job_id_argument,
    labels,
    on_existing_queue,
    report,
)
from queuety_cli.payloads import BadJson, parse_json, parse_payload
from queuety_cli.text import counted

if TYPE_CHECKING:
    from queuety_async import Queuety
    from queuety_cli.target import Target

_PRIORITIES = ("low", "normal", "high", "urgent")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(text: str) -> float:
    if found := re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", text.strip()):
        return float(found[1]) * _SECONDS[found[2]]
    raise click.BadParameter(f"{text!r} is not a duration, such as 90, 90s, 15m, 2h or 1d")


def _explaining(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Not every version of click shows the message of a `ValueError`."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except BadJson as error:
            raise click.BadParameter(f"it {error}") from None

    return convert


@command("dispatch", """resize --payload '{"id": 7}' --queue media --priority high""")
@click.argument("handler")
@click.option(
    "--payload", type=_explaining(parse_payload), metavar="JSON", help="An object (default {})."
)
@click.option(
    "--from",
    "source",
    # Bytes that are not UTF-8 are kept, so that the error can name their line.
    type=click.File(encoding="utf-8", errors="surrogateescape"),
    metavar="FILE.jsonl",
    help="One job for each line's payload, all or none of them. '-' is standard input.",
)
@click.option("--queue", metavar="NAME", help="Else the handler's, or 'default'.")
@click.option(
    "--priority",
    metavar="PRIORITY",
    shell_complete=lambda context, option, typed: [p for p in _PRIORITIES if p.startswith(typed)],
    help="low, normal, high or urgent, or 0 to 3.",
)
@click.option("--delay", type=_seconds, metavar="DURATION", help="Seconds, or as 15m, 2h or 1d.")
@click.option("--max-attempts", type=int, metavar="N", help="Runs in all, the first included.")
@click.option(
    "--meta", metavar="KEY=VALUE", multiple=True, callback=labels, help="A label. Repeatable."
)
@format_option
def dispatch(
    target: Target,
    payload: dict[str, Any] | None,
    source: TextIO | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Enqueue a job and print its id, or enqueue a file of them.

    HANDLER is a handler's name, or the dotted name of a Job class. With --app, the payload is
    checked against the class, and the handler's own queue and priority apply.
    """
    import asyncio

    from queuety_cli.sending import Sender

    if payload is not None and source is not None:
        raise click.UsageError("--payload and --from cannot be used together")
    # With only a URL to go by, a typo would put the job in a new file that no worker reads.
    sender = Sender(target.load(may_create=bool(target.app)), **options)
    if target.app:
        sender.check_name()
    if source is None:
        job_id = asyncio.run(sender.send(payload or {}))
        report(str(job_id), as_json, id=job_id)
    else:
        ids = asyncio.run(sender.send_file(source))
        report(f"Dispatched {counted(len(ids), 'job')}.", as_json, count=len(ids), ids=ids)


@command("signal", """42 review --payload '{"ok": true}'""")
@job_id_argument
@click.argument("name")
@click.option(
    "--payload", type=_explaining(parse_json), metavar="JSON", help="Any JSON value (default null)."
)
@click.option(
    "--step",
    type=click.IntRange(min=1),
    metavar="N",
    help="Send it only if the workflow is waiting for it at this step.",
)
@on_existing_queue
async def signal(app: Queuety, job_id: int, name: str, payload: object, step: int | None) -> None:
    """Send a signal to a workflow."""
    if await app.is_workflow(job_id) is None:
        raise click.ClickException(
            f"job {job_id} is not known to be a workflow: if it is, pass --app or start a worker"
        )
    await app.signal(job_id, name, payload, step)
    report(f"Sent the signal {name!r} to job {job_id}.")


COMMANDS = [dispatch, signal]
