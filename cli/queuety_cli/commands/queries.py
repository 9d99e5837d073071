"""The commands that only look."""

import json
from typing import TYPE_CHECKING, Any

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    job_id_argument,
    on_existing_queue,
    print_json,
    report,
)
from queuety_cli.commands.filters import filter_options
lazy from queuety_async.values import counted

if TYPE_CHECKING:
    from queuety_async import Activity, Queuety

_SEARCH_SECONDS = 5


@command("status", "--database sqlite:///jobs.db")
@click.option("--queue", metavar="NAME", help="Only this queue, and its workers.")
@format_option
@on_existing_queue
async def status(app: Queuety, queue: str | None, as_json: bool) -> None:
    """Show queues, workers, and what needs attention."""
    from queuety_async import JobStatus

    health = await app.health()
    queues = [record for record in health.queues if queue in (None, record.name)]
    workers = [w for w in health.workers if queue is None or {queue, "*"} & {*w.queues}]
    concerns = [each for each in health.concerns if queue is None or each.queue in (None, queue)]
    if queue is not None:  # these count the jobs of all queues
        concerns = [each for each in concerns if each.kind != "buried"]
    totals = {status: sum(record.counts[status] for record in queues) for status in JobStatus}
    if as_json:
        facts = {"totals": totals, "queues": queues, "workers": workers, "concerns": concerns}
        return print_json(facts)
    from queuety_cli.views import overview

    overview.show_status(queues, totals, workers, concerns)


@command("list", "--status buried --search 1042")
@filter_options
@click.option("--limit", type=int, metavar="N", default=50, help="The most to show (default 50).")
@click.option("--count", "counts", is_flag=True, help="Print only how many jobs match.")
@format_option
@on_existing_queue
async def list_jobs(app: Queuety, limit: int, counts: bool, as_json: bool, **options: Any) -> None:
    """List jobs, newest first."""
    if counts:
        count = await app.count(**options)
        return report(counted(count, "job"), as_json, count=int(count))
    if as_json:
        return print_json(list(await app.jobs(limit=limit, **options)))
    from queuety_cli.views.jobs import show_jobs

    jobs = await app.jobs(limit=limit, cut_at=100, within=_SEARCH_SECONDS, **options)
    show_jobs(jobs, page_is_full=len(jobs) == limit)


@command("inspect", "42")
@job_id_argument
@format_option
@on_existing_queue
async def inspect(app: Queuety, job_id: int, as_json: bool) -> None:
    """Show one job: why it waits, its errors, a workflow's steps."""
    from queuety_async import to_plain

    job, explanation = await app.get(job_id), await app.explain(job_id)
    dependencies, workflow = await app.dependencies(job_id), await app.workflow(job_id)
    if as_json:
        more = {"explanation": explanation, "dependencies": dependencies, "workflow": workflow}
        return print_json(to_plain(job) | more)
    from queuety_cli.views.jobs import show_job

    show_job(job, explanation, dependencies, workflow)


@command("watch", "42")
@job_id_argument
@click.option("--after", type=int, metavar="N", default=0, help="Resume after this event's number.")
@on_existing_queue
async def watch(app: Queuety, job_id: int, after: int) -> None:
    """Print a job's output as it comes, until the job ends.

    Each event is one line of JSON. The output of the job's descendants is included.
    """
    from queuety_async import to_plain

    async for event in app.watch(job_id, after):
        click.echo(json.dumps(to_plain(event)))


@command("metrics", "--minutes 15")
@click.option("--minutes", type=int, metavar="N", default=60, help="The period (default 60).")
@format_option
@on_existing_queue
async def metrics(app: Queuety, minutes: int, as_json: bool) -> None:
    """Show each handler's attempts, error rate and durations."""
    figures = await app.metrics(minutes)
    if as_json:
        return print_json(
            {
                "minutes": minutes,
                "total": _summary(figures.total),
                "handlers": {name: _summary(own) for name, own in figures.handlers.items()},
                "queues": {name: _summary(own) for name, own in figures.queues.items()},
            }
        )
    from queuety_cli.views import overview

    overview.show_metrics(figures)


def _summary(activity: Activity) -> dict[str, float | None]:
    return {
        "count": activity.count,
        "completed": activity.completed,
        "failed": activity.failed,
        "error_rate": activity.error_rate,
        "mean_seconds": activity.run.mean,
        "p95_seconds": activity.run.quantile(0.95),
        "mean_wait_seconds": activity.wait.mean,
        "p95_wait_seconds": activity.wait.quantile(0.95),
    }


COMMANDS = [status, list_jobs, inspect, watch, metrics]
