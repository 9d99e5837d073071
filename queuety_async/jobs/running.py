"""The job that the calling code is part of."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, Protocol

from queuety_async import codec, values
from queuety_async.definitions.options import read_options
from queuety_async.definitions.policy import Policy
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.limits.demands import rates_of
from queuety_async.runtime import Database
from queuety_async.runtime.context import CURRENT_JOB, JobContext
from queuety_async.runtime.deferred import Call, Deferred, Nothing
from queuety_async.storage.records import ProgressReport


class WorkflowPass(Protocol):
    """A run of a workflow's `handle`. One that is kept in memory outlives its first attempt."""

    job: RunningJob
    position: int

    @property
    def is_repeating(self) -> bool: ...


class RunningJob(JobContext):
    """The attempt that is under way. Handlers get it from `current_job()`."""

    #: The `Job` or `Handler` whose `handle` is running; None for a function.
    instance: Any = None

    policy: Policy
    replay: WorkflowPass | None = None
    committed = False
    is_claimed = False  # by a worker: it is no hook, and not run by `dispatch_sync`
    threads = 0  # that are running its code
    _payload: Any = None
    unwritten_progress: ProgressReport | None = None
    _unwritten_charges: tuple[tuple[int, str | None], ...] = ()

    @property
    def handler(self) -> str:
        """The handler's name."""
        return self.row.handler

    @property
    def queue(self) -> str:
        """The queue that it was taken from."""
        return self.row.queue

    @property
    def attempt(self) -> int:
        """The number of this attempt, from 1."""
        return self._current.row.attempts

    @property
    def max_attempts(self) -> int:
        """The attempts that it has in all."""
        return self.policy.max_attempts

    @property
    def snoozes(self) -> int:
        """How often it has raised `Snooze`."""
        return self.row.snoozes

    @property
    def payload(self) -> dict[str, Any]:
        """The payload as plain JSON values."""
        if self._payload is None:
            self._payload = codec.decode(self.row.payload)
        payload: dict[str, Any] = self._payload
        return payload

    @property
    def created_at(self) -> datetime:
        """When it was dispatched."""
        return values.instant(self.row.created_at)

    @property
    def scheduled_for(self) -> datetime:
        """The tick of the schedule that made it, or else the time that it fell due."""
        return values.instant(read_options(self.row.options).scheduled_for or self.row.due_at)

    def progress(
        self, done: float, total: float | None = None, message: str | None = None
    ) -> Deferred[None]:
        """Record how far the job has come. In a plain `def`, call `.blocking()` on it."""
        for number in (done, 0 if total is None else total):
            if not isinstance(number, int | float) or not 0 <= number < 1e300:
                raise InvalidJob(f"progress takes numbers from 0 up, not {values.brief(number)}")
        text = None if message is None else values.printable(str(message), 1000)
        report = ProgressReport(self.id, float(done), None if total is None else float(total), text)
        if not self.is_claimed or self._is_repeating:
            return Nothing()
        job = self._current
        return Call(self.runtime, lambda database: job._record_progress(database, report))

    def emit(self, value: object) -> Deferred[None]:
        """Append a JSON value to the job's output, for `app.watch`. It waits for no commit."""
        what, limit = "the emitted value", self.runtime.settings.max_payload_bytes
        encoded, _ = codec.JSON.dump(what, "value", value, limit)
        if not self.is_claimed or self._is_repeating:
            return Nothing()
        job = self._current
        return Call(self.runtime, lambda database: job._record_output(encoded))

    def charge(self, units: int, key: values.Key | None = None) -> Deferred[None]:
        """Replace this attempt's estimate with what it has really used, be that more or less.

        With `key`, that is of the rates with this key; without, of the workflow budgets above it.
        """
        units = values.units("the units of charge()", units)
        name = None if key is None else values.key("the key of charge()", key)
        if (job := self._current).in_workflow:
            raise InvalidState("a workflow is replayed, so it cannot charge(): do that in a step")
        if not self.is_claimed:
            return Nothing()
        if name is not None and not rates_of(self.policy.demands, name):
            raise InvalidJob(f"charge(key={values.brief(key)}): this job has no rate with that key")
        if self.connection is not None:  # its transaction may hold locks that a charge needs
            self._unwritten_charges += ((units, name),)
            return Nothing()
        return Call(self.runtime, lambda database: job._record_charge(database, units, name))

    @asynccontextmanager
    async def transaction(self, session: Any = None) -> AsyncIterator[Any]:
        """Commit the block's writes, its dispatches and the job's completion together.

        It yields the driver's connection, or else the SQLAlchemy session that it is given.
        """
        if self.connection is not None or self.committed or self.in_workflow or self.in_step:
            raise InvalidState(
                "transaction() completes the job, so a handler has one at most, "
                "and a workflow or a failure hook has none"
            )
        database = self.runtime.database
        await self.flush_output()
        try:
            async with database.transaction(session) as connection:
                self.connection = connection
                yield connection
                await self._complete_in(connection)
            self.committed = True
        finally:
            self.connection = None
            charges, self._unwritten_charges = self._unwritten_charges, ()
            for units, key in charges:
                await self._record_charge(database, units, key)
        if report := self.unwritten_progress:
            await self._record_progress(database, report)

    async def flush_output(self) -> None:
        """Wait until all that the job has emitted is stored."""

    @property
    def _current(self) -> RunningJob:
        return self if self.replay is None else self.replay.job

    @property
    def _is_repeating(self) -> bool:
        return self.replay is not None and self.replay.is_repeating

    async def _record_output(self, value: bytes) -> None:
        """Only a worker's attempt has output to record."""

    async def _complete_in(self, connection: Any) -> None:
        """Only a worker's attempt has a completion to record."""

    async def _record_charge(self, database: Database, units: int, key: str | None) -> None:
        """Only a worker's attempt has an estimate to correct."""

    async def _record_progress(self, database: Database, report: ProgressReport) -> None:
        """Only a worker's attempt has progress to record."""


def current_job() -> RunningJob:
    """The job that this code runs in, also from its threads and tasks."""
    if not isinstance(job := CURRENT_JOB.get(), RunningJob):
        raise InvalidState("current_job() works only inside a running job")
    return job
