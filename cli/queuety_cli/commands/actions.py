"""The commands that change jobs and queues."""

import logging
from typing import TYPE_CHECKING, Any

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    job_id_argument,
    on_existing_queue,
    report,
)
from queuety_cli.commands.filters import (
    STATUSES,
    dry_run_option,
    filter_options,
    given,
    with_progress,
)
lazy from queuety_async.integrations.counting import count_of
lazy from queuety_async.values import counted

if TYPE_CHECKING:
    from queuety_async import Queuety

_optional_id = click.argument("job_id", metavar="[ID]", type=int, required=False)


@command("retry", "42")
@job_id_argument
@click.option(
    "--from-step",
    type=click.IntRange(min=1),
    metavar="N",
    help="Take an ended workflow's steps again from this one, as `inspect` numbers them.",
)
@on_existing_queue
async def retry(app: Queuety, job_id: int, from_step: int | None) -> None:
    """Run a buried or cancelled job again."""
    logging.getLogger("queuety_async").addHandler(logging.NullHandler())  # or it is said twice
    report(await app.retry(job_id, from_step) or f"Retried job {job_id}.")


@command("retry-buried", "--handler Resize --search timeout")
@filter_options
@dry_run_option
@format_option
@on_existing_queue
async def retry_buried(app: Queuety, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Retry the buried jobs, or those that match.

    A workflow takes its failed children with it. Those whose failure a workflow has dealt with
    are left alone.
    """
    if dry_run:
        return _report_dry_run("retry", await count_of(app, ["buried"], given(options)), as_json)
    count = await with_progress("Retrying", app.retry_buried, given(options))
    report(count.describe(), as_json, retried=int(count), skipped=count.skipped)


@command("run-now", "42")
@job_id_argument
@on_existing_queue
async def run_now(app: Queuety, job_id: int) -> None:
    """End a job's delay or backoff, or a workflow's sleep."""
    await app.run_now(job_id)
    report(f"Job {job_id} is due now.")


@command("cancel", "--status pending --handler SendEmail --dry-run")
@_optional_id
@click.option("--graceful", is_flag=True, help="Let a workflow take steps to compensate first.")
@filter_options
@dry_run_option
@format_option
@on_existing_queue
async def cancel(
    app: Queuety, job_id: int | None, graceful: bool, dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Cancel a pending or running job, or all that match, and all that waits on them.

    A buried job can be cancelled by its id if it holds up its order key.
    """
    wanted = _id_or_filter(job_id, options, dry_run)
    if job_id is not None:
        await app.cancel(job_id, graceful)
        done = f"Job {job_id} is being cancelled." if graceful else f"Cancelled job {job_id}."
        return report(done, as_json, cancelled=1)
    if graceful:
        raise click.UsageError("--graceful takes a workflow's ID, not a filter")
    if dry_run:
        count = await count_of(app, ["pending", "processing"], wanted)
        return _report_dry_run("cancel", count, as_json)
    count = await with_progress("Cancelling", app.cancel_all, wanted)
    report(f"Cancelled {counted(count, 'job')}.", as_json, cancelled=count)


@command("delete", "--status buried --queue emails")
@_optional_id
@filter_options
@dry_run_option
@format_option
@on_existing_queue
async def delete(
    app: Queuety, job_id: int | None, dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Remove a job that is not running, or all that match.

    All that waits on them is cancelled.
    """
    wanted = _id_or_filter(job_id, options, dry_run)
    if job_id is not None:
        await app.delete(job_id)
        return report(f"Deleted job {job_id}.", as_json, deleted=1)
    if dry_run:
        count = await count_of(app, {*STATUSES} - {"processing"}, wanted)
        return _report_dry_run("delete", count, as_json)
    count = await with_progress("Deleting", app.delete_all, wanted)
    report(f"Deleted {counted(count, 'job')}.", as_json, deleted=count)


def _id_or_filter(job_id: int | None, options: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    wanted = given(options)
    if job_id is None and not wanted:
        raise click.UsageError("give a job's ID, or a filter such as --queue or --status")
    if job_id is not None and (wanted or dry_run):
        raise click.UsageError("a job's ID takes no filter and no --dry-run")
    return wanted


def _report_dry_run(action: str, count: int, as_json: bool) -> None:
    report(f"Would {action} {counted(count, 'job')}.", as_json, matched=count)


@command("recover", "--recount")
@click.option(
    "--recount",
    is_flag=True,
    help="Also correct the counts, after rows were changed by hand. This reads every job.",
)
@format_option
@on_existing_queue
async def recover(app: Queuety, recount: bool, as_json: bool) -> None:
    """Take back the jobs of dead workers.

    Live workers do this by themselves. A worker is dead once it has been silent for its
    `stale_timeout`.
    """
    count = await app.recover()
    if recount:
        await app.recount()
    also = " and corrected the counts" if recount else ""
    report(f"Recovered {counted(count, 'job')}{also}.", as_json, recovered=count)


@command("purge", "--older-than 30")
@click.option(
    "--older-than", "days", type=float, metavar="DAYS", help="Else the setting `retention_days`."
)
@format_option
@on_existing_queue
async def purge(app: Queuety, days: float | None, as_json: bool) -> None:
    """Remove old completed and cancelled jobs. Buried ones stay."""
    count = await app.purge(days)
    report(f"Purged {counted(count, 'job')}.", as_json, purged=count)


@command("pause", "emails")
@click.argument("queue")
@on_existing_queue
async def pause(app: Queuety, queue: str) -> None:
    """Start no more of a queue's jobs.

    Running jobs go on, and dispatching still works.
    """
    known = any(record.name == queue for record in await app.queues())
    await app.pause(queue)
    # A queue may be paused before its first use, but a typo here would let jobs run on.
    report(f"Paused the queue {queue!r}{'' if known else ', which has no jobs and no worker'}.")


@command("resume", "emails")
@click.argument("queue")
@on_existing_queue
async def resume(app: Queuety, queue: str) -> None:
    """Let a paused queue's jobs start again."""
    paused = any(record.name == queue and record.paused for record in await app.queues())
    await app.resume(queue)
    report(f"Resumed the queue {queue!r}." if paused else f"The queue {queue!r} was not paused.")


COMMANDS = [retry, retry_buried, run_now, cancel, delete, recover, purge, pause, resume]
