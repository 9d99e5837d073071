"""Writes, in batches, the reports that an exchange cannot: failures, steps and refused starts."""

from collections import deque
from functools import partial

from queuety_async.definitions.options import read_options_leniently
from queuety_async.errors import ConfigurationError, Contended, SchemaError, StorageUnavailable
from queuety_async.runtime import Database
from queuety_async.transitions.commit import commit_once
from queuety_async.transitions.reporting import apply_reports
from queuety_async.transitions.reports import (
    Completed,
    ErrorText,
    Failed,
    Report,
    StartRequest,
    Suspended,
)
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.fetcher import BATCH_BYTES, Fetcher
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service, log
from queuety_async.worker.slots import Slots

Batch = list[tuple[Attempt, Report]]

_MAX_BATCH = 500
_BYTES_A_CHILD = 1000  # what a step's child costs besides its payload, in the same terms
_GATHERING = 0.005
_SET_ASIDE_FOR = 0.01


class Completer(Service):
    """A batch that fails is halved, until the report at fault is alone and holds up no other."""

    def __init__(self, database: Database, slots: Slots, fetcher: Fetcher, routes: Routes) -> None:
        super().__init__()
        self._database = database
        self._slots = slots
        self._fetcher = fetcher
        self._routes = routes
        self._reports: Batch = []
        self._halves: list[Batch] = []
        self._set_aside: deque[Batch] = deque()  # single reports that could not be written yet
        self._is_retrying = False

    def report(self, attempt: Attempt, report: Report) -> None:
        if not self._reports:
            self.wake()
        self._reports.append((attempt, report))

    async def step(self) -> None:
        if self._reports and not self._halves:
            # A transaction costs as much as dozens of reports, and that exchange may bring more.
            await self._fetcher.next_answer(_GATHERING)
        if self._halves or self._reports:
            await self._write(self._halves.pop() if self._halves else self._next_batch())
        if self._set_aside and not self._is_retrying:  # one lane stays free for the others
            self._is_retrying = True
            try:
                await self._write(self._set_aside.popleft())
            finally:
                self._is_retrying = False
        if self._reports or self._halves:
            self.wake()
        elif self._set_aside:
            self.wake_in(_SET_ASIDE_FOR)

    def _next_batch(self) -> Batch:
        count = size = 0
        worker_id = self._reports[0][0].worker_id
        for attempt, report in self._reports[:_MAX_BATCH]:
            size += len(attempt.row.payload) + _size_of(report)
            if count and (attempt.worker_id != worker_id or size > BATCH_BYTES):
                break
            count += 1
        batch, self._reports = self._reports[:count], self._reports[count:]
        if self._reports:
            self.wake()  # for the other lane
        return batch

    async def _write(self, batch: Batch) -> None:
        reports = [report for _, report in batch]
        work = partial(apply_reports, worker_id=batch[0][0].worker_id, reports=reports)
        try:
            findings, unit = await commit_once(self._database, work)
        except BaseException as error:
            is_outage = isinstance(error, StorageUnavailable | SchemaError | ConfigurationError)
            is_handled_here = isinstance(error, Contended) or (
                isinstance(error, Exception) and not is_outage
            )
            if len(batch) > 1:
                # Even in an outage, as the batch may have been too much to write in time.
                self._halves += batch[len(batch) // 2 :], batch[: len(batch) // 2]
            elif is_handled_here and not isinstance(error, Contended):
                self._give_up_on(*batch[0], error)
            else:
                self._set_aside.append(batch)
            if not is_handled_here:  # an outage, or a cancellation
                raise
            return self.wake()
        written = []
        for attempt, report in batch:
            if isinstance(report, StartRequest) and (job := unit.admitted.get(report.job_id)):
                attempt.row.attempts = job.attempts
                attempt.row.watched = job.watched
                attempt.overrides = unit.overrides
                self._routes.admitted(attempt)
            else:
                written.append(attempt)
        self._routes.committed(unit, findings)
        self._slots.free(written)
        self._fetcher.wake()

    def _give_up_on(self, attempt: Attempt, report: Report, error: BaseException) -> None:
        log.error(
            "job %d could not be settled", attempt.id, exc_info=error, extra=attempt.log_fields
        )
        text, claim = ErrorText.of(error), (attempt.id, attempt.token)
        is_step = read_options_leniently(attempt.row.options).step
        if attempt.is_given_up:
            self._slots.abandon(attempt)  # not even that can be written; it is held until we leave
        elif isinstance(report, Completed) and report.result is not None and not is_step:
            note = f"its result cannot be stored: {text}"
            self._halves.append([(attempt, Completed(*claim, None, note))])
        else:
            attempt.is_given_up = True
            burial = Failed(*claim, text, max(attempt.attempt, 1), None, True)
            self._halves.append([(attempt, burial)])


def _size_of(report: Report) -> int:
    if isinstance(report, Completed):
        return len(report.result or "")
    if isinstance(report, Suspended):
        return sum(len(child.job.payload) + _BYTES_A_CHILD for child in report.step.children)
    return 0
