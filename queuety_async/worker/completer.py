"""Writes, in batches, whatever an exchange cannot: failures, admissions and timers."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from queuety_async.errors import SchemaError, StorageUnavailable
from queuety_async.inserts.enqueue import CHUNK_BYTES
from queuety_async.limits.demands import read_unfit
from queuety_async.runtime import Database
from queuety_async.storage.jobs import Line
from queuety_async.transitions.admission import unpark
from queuety_async.transitions.commit import commit, handle_due
from queuety_async.transitions.reporting import Findings, apply_reports
from queuety_async.transitions.reports import Completed, ErrorText, Failed, Report, StartRequest
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.fetcher import Fetcher
from queuety_async.worker.service import Service, log
from queuety_async.worker.slots import Slots

Reports = Sequence[tuple[Attempt, Report]]

_MAX_BATCH = 500
_GATHERING = 0.005


class Completer(Service):
    def __init__(
        self,
        database: Database,
        slots: Slots,
        fetcher: Fetcher,
        start: Callable[[Attempt], None],
        retimed: Callable[[], None],
    ) -> None:
        super().__init__()
        self.changes = 0
        self.unfit: set[str] = set()  # the gates at which it has left jobs that it does not fit
        self._database = database
        self._slots = slots
        self._fetcher = fetcher
        self._start = start
        self._retimed = retimed
        self._reports: list[tuple[Attempt, Report]] = []
        self._isolating = 0  # reports to settle one by one, to find the one that fails
        self._something_due = False
        self._to_unpark: dict[tuple[str, str, str | None], Line] = {}

    def report(self, attempt: Attempt, outcome: Report) -> None:
        self._reports.append((attempt, outcome))
        self.wake()

    def something_is_due(self) -> None:
        self._something_due = True
        self.wake()

    def unpark(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._to_unpark[line.gate, line.handler, line.need] = line
            self.wake()

    async def step(self) -> None:
        if self._reports:
            # A transaction costs as much as dozens of reports, and that exchange may bring more.
            await self._fetcher.next_answer(_GATHERING)
            await self._write_reports()
        if self._something_due:
            self._something_due = False
            more = True
            try:
                more, unit = await commit(self._database, handle_due)
            finally:
                self._something_due |= more
            self._after(unit)
            self._retimed()  # nothing else tells the poller to find what is due next
        if self._to_unpark:
            key, line = next(iter(self._to_unpark.items()))
            more, unit = await commit(self._database, partial(unpark, line=line))
            self._after(unit)
            if not more:
                del self._to_unpark[key]
        if self._reports or self._something_due or self._to_unpark:
            self.changes += 1
            self.wake()

    async def _write_reports(self) -> None:
        batch = self._next_batch()
        try:
            await self._write(batch)
        except (StorageUnavailable, SchemaError):
            raise
        except Exception as error:
            if len(batch) > 1:
                self._isolating = len(batch)
            else:
                self._give_up_on(batch[0], error)
        else:
            del self._reports[: len(batch)]

    def _next_batch(self) -> Reports:
        batch, size = [], 0
        worker_id = self._reports[0][0].worker_id
        for attempt, outcome in self._reports[: 1 if self._isolating else _MAX_BATCH]:
            if attempt.worker_id != worker_id or size > CHUNK_BYTES:
                break
            batch.append((attempt, outcome))
            if isinstance(outcome, Completed) and outcome.result:
                size += len(outcome.result)
        self._isolating = max(self._isolating - 1, 0)
        return batch

    async def _write(self, batch: Reports) -> None:
        outcomes = [outcome for _, outcome in batch]
        work = partial(apply_reports, worker_id=batch[0][0].worker_id, reports=outcomes)
        findings: Findings
        findings, unit = await commit(self._database, work)
        written = []
        for attempt, outcome in batch:
            if isinstance(outcome, StartRequest) and (job := unit.admitted.get(outcome.job_id)):
                attempt.row.attempts = job.attempts
                attempt.row.watched = job.watched
                self._start(attempt)
            else:
                written.append(attempt)
        for handler in findings.left_for_others:
            self._fetcher.avoid(handler)
        self.unpark(findings.outdated)
        for gate in findings.unfit - self.unfit:
            log.warning("jobs of %s wait for a worker %s", *read_unfit(gate))
        self.unfit |= findings.unfit
        if self._slots.free(written):
            self._fetcher.rewind()
        self._fetcher.wake()
        self._after(unit)

    def _give_up_on(self, report: tuple[Attempt, Report], error: Exception) -> None:
        attempt, outcome = report
        log.error(
            "job %d could not be settled", attempt.id, exc_info=error, extra=attempt.log_fields
        )
        text = ErrorText.of(error)
        burial = Failed(attempt.id, attempt.token, text, max(attempt.attempt, 1), None, True)
        if isinstance(outcome, Failed) and outcome.error.message == text.message:
            del self._reports[0]  # not even that can be written; it is held until we leave
            self._slots.abandon(attempt)
        else:
            self._reports[0] = (attempt, burial)

    def _after(self, unit: UnitOfWork) -> None:
        self.changes += bool(unit.jobs)
        if unit.made_ready:
            self._fetcher.rewind()
