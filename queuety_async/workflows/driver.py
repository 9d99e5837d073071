"""Runs a workflow for one attempt: until it ends, or asks for a step that is not recorded yet."""

import asyncio
from contextvars import Context, copy_context
from typing import Any

from queuety_async.definitions.cancellation import HandlerScope
from queuety_async.definitions.control import Bury, Snooze
from queuety_async.errors import WorkflowCancelled
from queuety_async.jobs.running import RunningJob
from queuety_async.workflows.history import History, Wanted, read_history
from queuety_async.workflows.host import Compensated, StepFailure, StepHost, Suspension
from queuety_async.workflows.replay import REPLAY, Replay, Unwind
from queuety_async.workflows.timeouts import WorkflowTask

# Replaying from the top at each step would make a long workflow quadratic. So a pass that has
# come far is kept for a moment, and goes on from where it is if this worker is the next to wake it.
_KEEP_FROM_STEP = 8
_KEEP_SECONDS = 1.0
_KEEP_AT_MOST = 100


class _Pass(Replay):
    context: Context
    inherited: Context  # as the latest attempt and its middleware had it
    rewinds = 0
    scope: HandlerScope | None = None  # while `handle` runs
    expiry: asyncio.TimerHandle | None = None

    @property
    def can_resume(self) -> bool:
        return self.resumes is not None and not self.resumes.done()

    def catch_up(self, job: RunningJob, host: StepHost, history: History) -> None:
        self.job, self.host, job.replay = job, host, self
        self.learn(history.steps)
        if (flow := history.flow) is not None:
            self.rewinds, self.cancel_at, self.has_row = flow.rewinds, flow.cancel_at, True
        if self.cancel_at is not None:
            host.compensate()

    def begin(self) -> None:
        self.context, self.inherited = copy_context(), copy_context()
        self.context.run(REPLAY.set, self)
        self.task = WorkflowTask(self._handle(), context=self.context)

    def resume(self) -> None:
        assert self.resumes is not None
        before, self.inherited = self.inherited, copy_context()
        for variable, value in self.inherited.items():
            if variable not in before or before[variable] is not value:
                self.context.run(variable.set, value)
        self.asks = asyncio.get_running_loop().create_future()
        self.resumes.set_result(None)

    def unwind(self) -> None:
        self.unwinding = True
        if self.resumes is not None and not self.resumes.done():
            self.resumes.set_exception(Unwind())
        elif self.scope is not None:
            self.scope.cancel(self.task)

    async def _handle(self) -> tuple[Any, BaseException | None]:
        try:
            if self.unwinding:
                raise Unwind
            with HandlerScope() as self.scope:
                result = await self.job.instance.handle()
            self.check_all_replayed()
        except BaseException as error:  # SystemExit in a task of its own would end the loop
            return None, error
        finally:
            self.scope = None
        return result, None


class Workflows:
    """One worker's workflows."""

    def __init__(self) -> None:
        self._kept: dict[int, _Pass] = {}
        self._unwinding: set[asyncio.Task[Any]] = set()

    async def run(self, job: RunningJob, host: StepHost) -> Any:
        job.in_workflow = True
        current = await self._wake(job, host)
        try:
            waits: list[asyncio.Future[Any]] = [current.task, current.asks]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            current.unwind()
            await asyncio.wait([current.task])
            raise
        if current.asks.done() and current.fault is None:
            request = current.asks.result()
            wakes_soon = request.duration is not None and request.duration < _KEEP_SECONDS
            if (request.children or wakes_soon) and current.position >= _KEEP_FROM_STEP:
                self._keep(job.id, current)
            else:
                current.unwind()
                await asyncio.wait([current.task])
            raise Suspension(request)
        current.unwind()
        result, error = await current.task
        if current.fault is not None:
            raise current.fault
        if current.cancel_at is not None and isinstance(error, WorkflowCancelled | None):
            raise Compensated
        if error is not None:
            raise _explained(current, error)
        return result

    async def close(self) -> None:
        for job_id in list(self._kept):
            self._drop(job_id)
        if self._unwinding:
            await asyncio.wait(self._unwinding, timeout=1)

    async def _wake(self, job: RunningJob, host: StepHost) -> _Pass:
        while True:
            kept = self._kept.get(job.id)
            wanted = Wanted(job.id, kept.position, kept.rewinds) if kept else Wanted(job.id)
            history = await read_history(job.runtime.database, wanted)
            if not history.start or (kept is self._kept.get(job.id) and kept and kept.can_resume):
                break
            self._drop(job.id)
        if kept and history.start:
            assert kept.expiry is not None
            kept.expiry.cancel()
            del self._kept[job.id]
            kept.catch_up(job, host, history)
            kept.resume()
            return kept
        self._drop(job.id)
        fresh = _Pass(job, host)
        fresh.catch_up(job, host, history)
        fresh.begin()
        return fresh

    def _keep(self, job_id: int, current: _Pass) -> None:
        if len(self._kept) >= _KEEP_AT_MOST:
            self._drop(next(iter(self._kept)))
        current.expiry = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._drop, job_id)
        self._kept[job_id] = current

    def _drop(self, job_id: int) -> None:
        if (kept := self._kept.pop(job_id, None)) is not None:
            assert kept.expiry is not None
            kept.expiry.cancel()
            kept.unwind()
            self._unwinding.add(kept.task)
            kept.task.add_done_callback(self._unwinding.discard)


def _explained(current: _Pass, error: BaseException) -> BaseException:
    # An error that merely arose while a step's was being handled may pass, so it gets its retries.
    job = current.job
    is_final = isinstance(error, Bury) or job.attempt >= job.max_attempts
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen and not isinstance(error, Snooze):
        if (step := current.step_behind(link)) is not None:
            # If later steps are recorded, earlier code dealt with this error. A retry keeps them.
            failure = StepFailure(error, None if current.has_recorded else step)
            failure.__cause__ = error
            return failure
        seen.add(id(link))
        link = link.__cause__ or (link.__context__ if is_final else None)
    return error
