"""One job in a worker's hands, from its claim until its outcome is written."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from enum import IntEnum
from typing import Any

from msgspec.structs import replace

from queuety_async.codec import UnknownField
from queuety_async.definitions.cancellation import HandlerScope
from queuety_async.definitions.control import Unfit
from queuety_async.definitions.definition import Definition
from queuety_async.definitions.layers import Layer
from queuety_async.definitions.options import NO_OPTIONS, read_options, read_options_leniently
from queuety_async.definitions.policy import Tries, observers, resolve
from queuety_async.errors import InvalidState, StorageUnavailable
from queuety_async.jobs.running import RunningJob
from queuety_async.limits.demands import rates_of
from queuety_async.runtime import Database, Runtime
from queuety_async.runtime.context import CURRENT_JOB
from queuety_async.storage.jobs import ClaimedJob
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import ProgressReport, Spend, Tally
from queuety_async.transitions.spending import Usage, record_usage
from queuety_async.worker.output import OutputBuffer
from queuety_async.worker.service import log, outwaiting_outages

_UNCANCELLABLE_AFTER = 5.0


class Interruption(IntEnum):
    """Why a handler was cancelled. Of two reasons, the higher decides the outcome."""

    STOPPING = 1
    TIMEOUT = 2
    CANCELLED = 3
    LEASE_LOST = 4


class Attempt(RunningJob):
    task: asyncio.Task[None] | None = None
    context: Context | None = None
    scope: HandlerScope | None = None  # while its handler runs
    step: tuple[HandlerScope, asyncio.Task[Any]] | None = None  # while a `step()` runs
    output: OutputBuffer | None = None
    is_compensating = False
    _charged: Mapping[str | None, tuple[int, int]] = {}  # by earlier steps, and by this one
    overrides: Mapping[str, int] | None = None  # of the limits that admitted it
    is_claimed = True
    prepared = False
    has_vacated = False
    is_stuck = False  # it was cancelled a while ago, and runs on
    is_given_up = False  # its outcome could not be written
    problem: BaseException | None = None  # raised while it was being prepared
    interruption: Interruption | None = None
    deadline = math.inf
    cost = 0  # what it takes of the worker's cost budget
    began = 0.0

    def __init__(
        self, runtime: Runtime, row: ClaimedJob, worker_id: int, token: int, state: Any
    ) -> None:
        self.runtime = runtime
        self.row = row
        self.worker_id = worker_id
        self.token = token
        self.state = state
        self.definition: Definition = runtime.registry.find(row.handler)  # type: ignore[assignment]

    @property
    def is_running(self) -> bool:
        task = self.task
        awaits = task is not None and not task.done() and not task.get_loop().is_closed()
        return awaits or self.threads > 0

    @property
    def has_spent(self) -> bool:
        """Whether its present step has charged a workflow's budget."""
        return None in self._charged and self._charged[None][1] > 0 and bool(self.budgets)

    @property
    def log_fields(self) -> dict[str, object]:
        return {
            "job_id": self.id,
            "handler": self.handler,
            "queue": self.queue,
            "attempt": self.attempt,
        }

    def prepare(self) -> None:
        """Load the payload and work out the policy. Both run users' code, which may raise."""
        self.prepared = True
        row, definition, runtime = self.row, self.definition, self.runtime
        try:
            self.instance = instance = definition.load(row.payload)
            asked = NO_OPTIONS if row.options is None else read_options(row.options)
            declared, tries = definition.declared(instance)
            layers = definition.middleware(instance) if definition.varies else ()
            self.policy = runtime.policy(
                definition.name, definition, row.queue, asked, declared, tries, layers
            )
        except BaseException as error:
            self.problem = error
            if isinstance(error, UnknownField) and self.instance is None:
                self.problem = Unfit(f"that knows {error.unknown}")
            asked, tries = (
                read_options_leniently(row.options),
                definition.tries or Tries(None, True),
            )
            policy = resolve(
                row.handler, row.queue, asked, definition.fixed, tries, (), runtime.settings
            )
            self.policy = replace(policy, observers=observers(runtime.middleware))

    def prepare_early(self) -> None:
        """Prepare it before it has a task, in the context that its task will have."""
        self.context = Context()
        self.context.run(CURRENT_JOB.set, self)
        self.context.run(self.prepare)

    def interrupt(self, reason: Interruption, now: float) -> None:
        """Cancel the handler, once: its `finally` blocks may await."""
        if self.interruption is None and self.task is not None:
            if self.scope is not None:
                self.scope.cancel(self.task)
            self.deadline = now + _UNCANCELLABLE_AFTER
        if reason is Interruption.LEASE_LOST and self.output is not None:
            self.output.abandon()
        self.interruption = max(reason, self.interruption or reason)

    def time_out(self, now: float) -> bool:
        """Cancel its step, or else its handler. Return False if that has been done before."""
        if self.interruption is not None or (self.step and self.step[0].is_cancelled):
            return False
        if self.step is None:
            self.interrupt(Interruption.TIMEOUT, now)
        else:
            self.step[0].cancel(self.step[1])
            self.deadline = now + _UNCANCELLABLE_AFTER
        return True

    def start_afresh(self) -> None:
        """A workflow has recorded a step, so the next has all its tries and its own charge."""
        self.row.attempts = 1
        if self._charged:
            self._charged = {key: (sum(units), 0) for key, units in self._charged.items()}

    async def flush_output(self) -> None:
        if self.output is not None and self._is_at_home():
            await self.output.flush()

    async def through(
        self, layers: Sequence[Layer], handle: Callable[[RunningJob], Awaitable[Any]]
    ) -> Any:
        """Run the handler inside its middleware. Return the handler's result, not a layer's."""
        result = None

        async def call(depth: int) -> Any:
            nonlocal result
            if depth == len(layers):
                result = await handle(self)
            else:
                await layers[depth].handle(self, lambda job: call(depth + 1))
            return result

        return await call(0)

    async def _complete_in(self, connection: Any) -> None:
        """Mark the job completed. It is archived, with its result, when its handler returns."""

        async def complete(tx: Transaction) -> None:
            if not await tx.mark_completed(self.id, self.worker_id, self.token):
                raise InvalidState(
                    f"job {self.id} was cancelled or taken from this worker, "
                    "so its transaction is rolled back"
                )
            await tx.put([Tally(self.queue, self.handler, processing=-1, completed=1)])

        if not self.runtime.database.storage.single_writer:
            await self.flush_output()
        await self.runtime.transact(connection, complete)

    def _is_at_home(self) -> bool:
        """A call from a thread may be made on another loop that has the app open."""
        return self.task is None or self.task.get_loop() is asyncio.get_running_loop()

    async def _record_output(self, value: bytes) -> None:
        if self.task is not None and not self._is_at_home():
            there = asyncio.run_coroutine_threadsafe(
                self._record_output(value), self.task.get_loop()
            )
            return await asyncio.wrap_future(there)
        if self.output is None:
            claim, limit = (self.worker_id, self.token), self.runtime.settings.max_payload_bytes
            self.output = OutputBuffer(self.runtime.database, self.id, claim, limit)
        await self.output.add(value, self.attempt, self.replay.position + 1 if self.replay else 0)

    async def _record_charge(self, database: Database, units: int, key: str | None) -> None:
        earlier, _ = self._charged.get(key, (0, 0))
        self._charged = {**self._charged, key: (earlier, units)}
        spend = Spend(self.id, key or "", self.row.due_at + self.row.waited, earlier + units)
        if key is not None:
            usage = Usage(spend, rates_of(self.policy.demands, key))
        elif budgets := self.budgets:
            asked = read_options(self.row.options)
            estimate = self.policy.cost if asked.estimate is None else asked.estimate
            usage = Usage(spend, (), budgets, 0 if self.in_step else estimate)
        else:
            return
        await outwaiting_outages(lambda: asyncio.shield(database.submit(record_usage, usage)))

    async def _record_progress(self, database: Database, report: ProgressReport) -> None:
        if self.connection is not None and database.storage.single_writer:
            self.unwritten_progress = report  # its own transaction has the only write lock
        elif self.interruption is None:
            try:
                await database.submit(_write_progress, report)
            except StorageUnavailable as error:
                log.debug("progress was not recorded: %s", error, extra=self.log_fields)


async def _write_progress(database: Database, reports: Sequence[ProgressReport]) -> None:
    latest = {report.job_id: report for report in reports}
    await database.write(lambda tx: tx.put([latest[id] for id in sorted(latest)]))
