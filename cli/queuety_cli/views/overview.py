"""The queue as a whole."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from queuety_async import (
    Activity,
    JobStatus,
    LimitRecord,
    Metrics,
    QueueRecord,
    ScheduleRecord,
    WorkerRecord,
)
from queuety_cli.text import counted, duration
from queuety_cli.views.screen import say, table
from queuety_cli.views.workers import troubles

_STATUSES = [status for status in JobStatus if status != JobStatus.FAILED]  # which is never set


def show_status(
    queues: Sequence[QueueRecord], totals: Mapping[JobStatus, int], workers: Sequence[WorkerRecord]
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
    warnings = [warning for queue in queues for warning in _warnings(queue)]
    if warnings := warnings + troubles(workers):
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
                schedule.next_run if schedule.workers else "not running",
                schedule.last_run,
                schedule.last_job_id,
                "saved" if schedule.saved else "code",
            ]
            for schedule in schedules
        ),
    )
    if page_is_full:
        say(f"For more, add --after {shlex.quote(schedules[-1].name)}.", "dim")
    if not all(schedule.workers for schedule in schedules):
        say()
        say(
            "A schedule runs only while a live worker declares it, or if saved, while any lives.",
            "yellow",
        )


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


def _warnings(queue: QueueRecord) -> Iterator[str]:
    if queue.paused:
        yield f"The queue {queue.name!r} is paused."
    if queue.workers:
        for handler in queue.unserved_handlers:
            if handler not in queue.unserved_reasons:
                yield f"No live worker on the queue {queue.name!r} has the handler {handler!r}."
    elif pending := queue.counts[JobStatus.PENDING]:
        waiting = counted(pending, "pending job")
        yield f"No live worker serves the queue {queue.name!r}, which has {waiting}."
    for handler, wanted in queue.unserved_reasons.items():
        yield f"Jobs of {handler!r} on the queue {queue.name!r} wait for a worker {wanted}."
