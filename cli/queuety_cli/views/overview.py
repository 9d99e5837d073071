"""The queue as a whole."""

import shlex
from collections.abc import Mapping, Sequence

from queuety_async import (
    Activity,
    Concern,
    JobStatus,
    LimitRecord,
    Metrics,
    QueueRecord,
    ScheduleRecord,
    WorkerRecord,
)
from queuety_async.values import counted
from queuety_cli.text import duration
from queuety_cli.views.screen import say, table

_STATUSES = [status for status in JobStatus if status != JobStatus.FAILED]  # which is never set


def show_status(
    queues: Sequence[QueueRecord],
    totals: Mapping[JobStatus, int],
    workers: Sequence[WorkerRecord],
    concerns: Sequence[Concern],
) -> None:
    """The queues, the workers, and last what needs attention."""

    def counts(by_status: Mapping[JobStatus, int]) -> list[str]:
        return [f"{by_status[status]:,}" for status in _STATUSES]

    rows = [[q.name, *counts(q.counts), duration(q.oldest_wait), q.workers] for q in queues]
    if len(queues) > 1:
        rows.append(["(all)", *counts(totals), "", ""])
    if rows:
        table(["queue", *(f">{status}" for status in _STATUSES), ">oldest wait", ">workers"], rows)
    else:
        say("There are no jobs.")
    if workers:
        say()
        table(
            ["worker", "queues", ">concurrency", "last seen", "state"],
            (
                [
                    f"{worker.host}:{worker.pid}",
                    ",".join(worker.queues),
                    worker.concurrency,
                    worker.last_seen,
                    "stalled" if worker.stalled else "alive" if worker.alive else "dead",
                ]
                for worker in workers
            ),
        )
    paused = [f"The queue {queue.name!r} is paused." for queue in queues if queue.paused]
    if warnings := paused + [concern.text for concern in concerns]:
        say()
        for warning in warnings:
            say(warning, "yellow")


def show_metrics(metrics: Metrics) -> None:
    """A row for each handler."""

    def row(name: str, activity: Activity) -> list[object]:
        durations = activity.run.mean, activity.run.quantile(0.95), activity.wait.quantile(0.95)
        counts = f"{activity.count:,}", f"{activity.failed:,}"
        return [name, *counts, f"{activity.error_rate:.1%}", *map(duration, durations)]

    if not metrics.handlers:
        return say(f"No attempt has ended in the last {counted(metrics.minutes or 0, 'minute')}.")
    rows = [row(*handler) for handler in sorted(metrics.handlers.items())]
    if len(rows) > 1:
        rows.append(row("(all)", metrics.total))
    table(["handler", ">attempts", ">failed", ">error rate", ">mean", ">p95", ">p95 wait"], rows)


def show_schedules(schedules: Sequence[ScheduleRecord], *, page_is_full: bool) -> None:
    """A row for each schedule."""
    if not schedules:
        return say("There are no schedules.")
    table(
        ["name", "handler", "when", "next run", "last run", ">last job", "from"],
        (
            [
                schedule.name,
                schedule.handler,
                f"{schedule.cron} ({schedule.tz})"
                if schedule.cron
                else f"every {duration(schedule.every)}",
                "not running" if schedule.stopped else schedule.next_run,
                schedule.last_run,
                schedule.last_job_id and f"{schedule.last_job_id} {schedule.last_status or ''}",
                "saved" if schedule.saved else "code",
            ]
            for schedule in schedules
        ),
    )
    if page_is_full:
        say(f"For more, add --after {shlex.quote(schedules[-1].name)}.", "dim")
    for reason in sorted({schedule.stopped for schedule in schedules if schedule.stopped}):
        say(f"A schedule is not running because {reason}.", "yellow")


def show_limits(limits: Sequence[LimitRecord]) -> None:
    """A row for each limit."""
    if not limits:
        return say("No limit is in use.")
    table(
        ["limit", ">in use", ">capacity", ">jobs held", "frees at", "set by"],
        (
            [
                limit.name,
                limit.used,
                limit.capacity,
                f"{limit.held_jobs:,}",
                limit.frees_at,
                "operator" if limit.overridden else "code",
            ]
            for limit in limits
        ),
    )
