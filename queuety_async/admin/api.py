"""The calls that inspect and manage jobs of `Queuety`. Each is awaited, or takes `.blocking()`."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import partial, wraps
from typing import Any, Literal, Unpack

from queuety_async import values
from queuety_async.admin import (
    actions,
    bulk,
    explain,
    limits,
    listing,
    overview,
    queries,
    schedules,
    workflows,
)
from queuety_async.admin import health as concerns
from queuety_async.admin.bulk import OnProgress
from queuety_async.admin.filters import FilterKeywords, OtherFilterKeywords, checked_filter
from queuety_async.admin.records import (
    BlockedKey,
    BuriedGroups,
    Dependencies,
    FairKey,
    Health,
    JobCount,
    JobList,
    JobRecord,
    LimitRecord,
    Metrics,
    OutputEvent,
    QueueRecord,
    RetryCount,
    ScheduleRecord,
    WorkerRecord,
    WorkflowRecord,
)
from queuety_async.admin.watching import Watch, latest_events, next_events
from queuety_async.dispatch.batch import Item
from queuety_async.errors import ConfigurationError, JobNotFound, StorageUnavailable
from queuety_async.runtime import Database, Runtime
from queuety_async.runtime.deferred import Call, Deferred
from queuety_async.schedules import saved
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Alias, among
from queuety_async.values import Duration, Key


class Admin:
    _runtime: Runtime

    def get(self, job_id: int) -> Deferred[JobRecord]:
        """One job. Like every call that takes an id, it raises `JobNotFound` for an unknown one."""
        return self._on_job(job_id, lambda db, id: queries.get_job(self._runtime, db, id))

    def jobs(
        self,
        status: JobStatus | str | None = None,
        queue: str | None = None,
        handler: str | None = None,
        meta: Mapping[str, Key] | None = None,
        parent: int | None = None,
        limit: int = 50,
        before: int | None = None,
        cut_at: int | None = None,
        *,
        limit_name: str | None = None,
        search: str | None = None,
        error: str | None = None,
        after: int | None = None,
        ended_before: datetime | None = None,
        within: Duration | None = None,
    ) -> Deferred[JobList]:
        """Jobs, newest first. For the next page, pass the last one's id as `before`.

        A payload or result whose JSON is longer than `cut_at` comes as a str: its start.
        `within` bounds the time, and the list's `stopped_at` then says how far back it looked.
        """
        wanted = checked_filter(
            {"status": status, "queue": queue, "handler": handler, "meta": meta, "parent": parent}
            | {"limit_name": limit_name, "search": search, "error": error}
            | {"before": before, "after": after, "ended_before": ended_before}
        )
        cut_at = None if cut_at is None else _count("cut_at", cut_at)
        bounds = _count("limit", limit), cut_at, _seconds(within)
        return Call(self._runtime, lambda db: listing.list_jobs(self._runtime, db, wanted, *bounds))

    def count(
        self, *, within: Duration | None = None, **filter: Unpack[FilterKeywords]
    ) -> Deferred[JobCount]:
        """How many jobs match. It takes the filter of `jobs`, as the bulk actions do."""
        wanted, seconds = checked_filter(filter), _seconds(within)
        return Call(self._runtime, lambda db: listing.count(db, wanted, seconds))

    def buried_groups(
        self, *, within: Duration | None = None, **filter: Unpack[FilterKeywords]
    ) -> Deferred[BuriedGroups]:
        """The buried jobs that match, counted by handler and error."""
        wanted, seconds = checked_filter(filter), _seconds(within)
        return Call(self._runtime, lambda db: listing.buried_groups(db, wanted, seconds))

    def health(self) -> Deferred[Health]:
        """What needs attention, with the queues and workers that it was worked out from."""

        async def health(database: Database) -> Health:
            with suppress(StorageUnavailable):
                await database.meter.save()
            return await database.read(partial(concerns.health, self._runtime))

        return Call(self._runtime, health)

    def blocked_keys(self, limit: int = 100) -> Deferred[list[BlockedKey]]:
        """The order keys that buried jobs hold up, oldest first."""
        read = partial(concerns.blocked_keys, limit=_count("limit", limit))
        return Call(self._runtime, lambda db: db.read(read))

    def fair_keys(self, limit: int = 20) -> Deferred[list[FairKey]]:
        """The fair keys with the most pending jobs, among the newest 200,000 unfinished jobs."""
        read = partial(concerns.fair_keys, limit=_count("limit", limit))
        return Call(self._runtime, lambda db: db.read(read))

    def output(self, job_id: int, limit: int = 100) -> Deferred[list[OutputEvent]]:
        """The last events that `watch` would give. It does not wait for more."""
        read = partial(latest_events, limit=_count("limit", limit))
        return self._on_job(job_id, lambda db, id: db.read(partial(read, job_id=id)))

    def stats(self, queue: str | None = None) -> Deferred[dict[JobStatus | str, int]]:
        """The number of jobs of every status."""
        return Call(self._runtime, lambda db: overview.stats(db, queue))

    def explain(self, job_id: int) -> Deferred[str]:
        """One sentence on why a job is not running."""
        return self._on_job(job_id, lambda db, id: db.read(partial(explain.explain, job_id=id)))

    def result(self, job_id: int, timeout: Duration | None = None) -> Deferred[Any]:
        """Wait for a job's return value. Raises `JobFailed` or, at `timeout`, `ResultTimeout`."""
        return self._on_job(job_id, lambda db, id: queries.result(self._runtime, db, id, timeout))

    def watch(self, job_id: int, after: int = 0) -> Watch:
        """What a job and its descendants emit, in order, until the job ends.

        To resume, pass the `number` of the last event that was seen as `after`.
        """
        return Watch(
            lambda seen: self._on_job(job_id, lambda db, id: next_events(db, id, seen)),
            values.units("after", after, ConfigurationError),
        )

    def dependencies(self, job_id: int) -> Deferred[Dependencies]:
        """The jobs that it still waits for, and those that wait for it."""
        return self._on_job(job_id, lambda db, id: queries.dependencies(db, id))

    def workflow(self, job_id: int) -> Deferred[WorkflowRecord | None]:
        """A workflow's steps and budget; None for a job that has taken no step."""
        return self._on_job(job_id, lambda db, id: db.read(partial(workflows.workflow, job_id=id)))

    def is_workflow(self, job_id: int) -> Deferred[bool | None]:
        """None if the job has taken no step, and no process that is at hand has its code."""
        read = partial(workflows.is_workflow, self._runtime)
        return self._on_job(job_id, lambda db, id: db.read(partial(read, job_id=id)))

    def queues(self) -> Deferred[list[QueueRecord]]:
        """Each queue's counts, oldest wait and workers."""
        return Call(self._runtime, lambda db: db.read(overview.queues))

    def workers(self) -> Deferred[list[WorkerRecord]]:
        """The workers of all processes, oldest first."""
        return Call(self._runtime, lambda db: db.read(overview.workers))

    def limits(self, limit: int | None = None) -> Deferred[list[LimitRecord]]:
        """The limits in use, or the first `limit`; those that hold the most jobs come first."""
        most = None if limit is None else _count("limit", limit)
        return Call(self._runtime, lambda db: db.read(partial(limits.limits, limit=most)))

    def metrics(self, minutes: int | None = 60, handler: str | None = None) -> Deferred[Metrics]:
        """Counts and durations of attempts in the last `minutes`, or with None of all time."""
        return Call(self._runtime, lambda db: overview.metrics(db, minutes, handler))

    def schedules(
        self, limit: int | None = None, after: str | None = None
    ) -> Deferred[list[ScheduleRecord]]:
        """The saved schedules, and those that this app or a live worker declares, by name.

        For the next page, pass the last one's name as `after`.
        """
        most = values.count(
            "limit", values.MAX_COUNT if limit is None else limit, ConfigurationError
        )
        start = "" if after is None else values.name("after", after, ConfigurationError)
        read = partial(schedules.schedules, self._runtime, limit=most, after=start)
        return Call(self._runtime, lambda db: db.read(read))

    def save_schedule(
        self,
        name: str,
        job: Item | str,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str | tzinfo = "UTC",
        overlap: Literal["allow", "skip"] = "allow",
    ) -> Deferred[None]:
        """Store or replace a schedule for a `Job` or a `PendingJob`. Every worker ticks it."""
        row = saved.checked(self._runtime, name, job, (cron, every, tz), overlap)

        async def save_schedule(database: Database) -> None:
            await database.submit(saved.save, row)

        return Call(self._runtime, save_schedule)

    def delete_schedule(self, name: str) -> Deferred[bool]:
        """Remove a saved schedule, or one that no code declares now. Give whether there was one."""
        return Call(self._runtime, lambda db: saved.delete(self._runtime, db, name))

    def set_limit(self, name: str, capacity: int | None) -> Deferred[None]:
        """Override a limit's capacity in every worker. 0 holds all its jobs; None undoes it."""
        return Call(self._runtime, lambda db: limits.set_limit(db, name, capacity))

    def release_limit(self, name: str) -> Deferred[None]:
        """Forget what a rate, a snooze or a failure throttle has counted."""
        return Call(self._runtime, lambda db: limits.release_limit(db, name))

    def retry(self, job_id: int, from_step: int | None = None) -> Deferred[str | None]:
        """Give a buried or cancelled job another run.

        With `from_step`, an ended workflow takes its steps again from that one. If the job is the
        child of a workflow that no longer waits for it, the answer is a sentence that says so.
        """
        return self._on_job(job_id, lambda db, id: actions.retry(db, id, from_step))

    def retry_buried(
        self,
        queue: str | None = None,
        *,
        on_progress: OnProgress | None = None,
        **filter: Unpack[OtherFilterKeywords],
    ) -> Deferred[RetryCount]:
        """Retry the buried jobs that match, except those whose failure a workflow has dealt with.

        `on_progress` gets the number of jobs that are done, and of all, after each batch.
        """
        wanted = checked_filter({"queue": queue, **filter})
        return Call(self._runtime, lambda db: bulk.retry_buried(db, wanted, on_progress))

    def cancel_all(
        self, *, on_progress: OnProgress | None = None, **filter: Unpack[FilterKeywords]
    ) -> Deferred[int]:
        """Cancel the pending and running jobs that match, and give their number."""
        wanted = checked_filter(filter)
        return Call(self._runtime, lambda db: bulk.cancel_all(db, wanted, on_progress))

    def delete_all(
        self, *, on_progress: OnProgress | None = None, **filter: Unpack[FilterKeywords]
    ) -> Deferred[int]:
        """Remove the jobs that match and are not running, and give their number."""
        wanted = checked_filter(filter)
        return Call(self._runtime, lambda db: bulk.delete_all(db, wanted, on_progress))

    def run_now(self, job_id: int) -> Deferred[None]:
        """End a pending job's delay or backoff, or a workflow's sleep."""
        return self._on_job(job_id, lambda db, id: actions.run_now(db, id))

    def cancel(self, job_id: int, graceful: bool = False) -> Deferred[None]:
        """Cancel a pending or running job, or a buried one that holds up its order key.

        All that depends on it is cancelled too. With `graceful`, a workflow first wakes to
        `WorkflowCancelled`, and can take steps to compensate.
        """
        if graceful:
            return self._on_job(
                job_id, lambda db, id: actions.cancel_workflow(self._runtime, db, id)
            )
        return self._on_job(job_id, lambda db, id: actions.cancel(db, id))

    def delete(self, job_id: int) -> Deferred[None]:
        """Remove a job that is not running, and cancel all that waits on it."""
        return self._on_job(job_id, lambda db, id: actions.delete(db, id))

    def pause(self, queue: str) -> Deferred[None]:
        """Start no more of a queue's jobs. Running ones go on, and dispatching still works."""
        return Call(self._runtime, lambda db: actions.pause(db, queue))

    def resume(self, queue: str) -> Deferred[None]:
        """Undo `pause`."""
        return Call(self._runtime, lambda db: actions.resume(db, queue))

    def recover(self) -> Deferred[int]:
        """Take back the jobs of workers whose leases have expired, and give their number."""
        return Call(self._runtime, actions.recover)

    def recount(self) -> Deferred[None]:
        """Correct the counts after rows were changed by hand. It reads every job."""
        return Call(self._runtime, actions.recount)

    def purge(self, older_than_days: float | None = None) -> Deferred[int]:
        """Remove old completed and cancelled jobs, and give their number."""
        return Call(self._runtime, lambda db: actions.purge(self._runtime, db, older_than_days))

    def signal(
        self, workflow_id: int, name: str, payload: object = None, step: int | None = None
    ) -> Deferred[None]:
        """Send a workflow a signal. It is kept until the workflow waits for it.

        With `step`, it is refused unless the workflow is waiting for it at that step.
        """
        send = partial(actions.signal, self._runtime)
        return self._on_job(workflow_id, lambda db, id: send(db, id, name, payload, step))

    def _on_job[T](self, job_id: int, work: Callable[[Database, int], Awaitable[T]]) -> Deferred[T]:
        """The id of a job that its key's rule has dropped stands for the job that covers it."""

        @wraps(work)
        async def past_alias(database: Database) -> T:
            try:
                return await work(database, job_id)
            except JobNotFound:
                own = among("id", [queries.checked_id(job_id)])
                for alias in await database.read(lambda tx: tx.find(Alias, own)):
                    return await work(database, alias.job_id)
                raise

        return Call(self._runtime, past_alias)


def _count(what: str, value: object) -> int:
    return values.count(what, value, ConfigurationError)


def _seconds(within: object) -> float | None:
    return None if within is None else values.seconds("within", within, ConfigurationError)
