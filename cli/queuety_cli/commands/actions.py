"""The commands that change jobs and queues."""

import logging
from typing import TYPE_CHECKING

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    job_id_argument,
    on_existing_queue,
    report,
)
from queuety_cli.text import counted

if TYPE_CHECKING:
    from queuety_async import Queuety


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


@command("retry-buried", "--queue emails")
@click.option("--queue", metavar="NAME", help="Only those on this queue.")
@format_option
@on_existing_queue
async def retry_buried(app: Queuety, queue: str | None, as_json: bool) -> None:
    """Retry the buried jobs.

    Those whose failure a workflow has dealt with are left alone.
    """
    count = await app.retry_buried(queue)
    sentence = f"Retried {counted(count, 'buried job')}."
    if count.skipped:
        sentence += f" Left {count.skipped:,} alone, whose failure a workflow has dealt with."
    report(sentence, as_json, retried=int(count), skipped=count.skipped)


@command("run-now", "42")
@job_id_argument
@on_existing_queue
async def run_now(app: Queuety, job_id: int) -> None:
    """End a job's delay or backoff, or a workflow's sleep."""
    await app.run_now(job_id)
    report(f"Job {job_id} is due now.")


@command("cancel", "42")
@job_id_argument
@click.option("--graceful", is_flag=True, help="Let a workflow take steps to compensate first.")
@on_existing_queue
async def cancel(app: Queuety, job_id: int, graceful: bool) -> None:
    """Cancel a pending or running job, and all that waits on it.

    A buried job can be cancelled if it holds up its order key.
    """
    await app.cancel(job_id, graceful)
    report(f"Job {job_id} is being cancelled." if graceful else f"Cancelled job {job_id}.")


@command("delete", "42")
@job_id_argument
@on_existing_queue
async def delete(app: Queuety, job_id: int) -> None:
    """Remove a job that is not running.

    All that waits on it is cancelled.
    """
    await app.delete(job_id)
    report(f"Deleted job {job_id}.")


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
