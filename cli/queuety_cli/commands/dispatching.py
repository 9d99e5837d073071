"""The commands that send something to the queue."""

from typing import TYPE_CHECKING, Any, TextIO

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    job_id_argument,
    on_existing_queue,
    report,
)
from queuety_cli.commands.job_options import explaining, job_options
from queuety_cli.payloads import parse_json
lazy from queuety_async.values import counted

if TYPE_CHECKING:
    from queuety_async import Queuety
    from queuety_cli.target import Target


@command("dispatch", """resize --payload '{"id": 7}' --queue media --priority high""")
@click.argument("handler")
@click.option(
    "--from",
    "source",
    # Bytes that are not UTF-8 are kept, so that the error can name their line.
    type=click.File(encoding="utf-8", errors="surrogateescape"),
    metavar="FILE",
    help="One job for each payload of a JSON Lines file or a JSON array, all or none of them. "
    "'-' is standard input.",
)
@job_options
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
    "--payload", type=explaining(parse_json), metavar="JSON", help="Any JSON value (default null)."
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
