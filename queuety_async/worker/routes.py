"""What a worker's services tell each other. `Services` connects each of these to its receiver."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from queuety_async.storage.jobs import Claim, ClaimedJob
from queuety_async.transitions.reporting import Findings
from queuety_async.transitions.reports import Report
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.attempt import Attempt


class Routes(Protocol):
    is_flushing: bool

    @property
    def is_ending(self) -> bool:
        """Whether the worker's own tasks are being cancelled."""

    @property
    def is_stopping(self) -> bool:
        """Whether the worker takes no more work."""

    @property
    def may_recover(self) -> bool:
        """Whether the worker has been in touch for long enough to trust that others are dead."""

    def joined(self) -> None: ...

    def lease_lost(self, worker_id: int) -> None: ...

    def cut_off(self, is_cut_off: bool) -> None:
        """The lease is about to expire unrenewed, or has been renewed after all."""

    def may_claim_again(self) -> None: ...

    def request_start(self, attempt: Attempt) -> None: ...

    def crashed(self, attempt: Attempt, cause: str) -> None:
        """It was cancelled because a task is ending the process."""

    def claimed(self, rows: Sequence[ClaimedJob], claim: Claim) -> list[Attempt]:
        """Give each job a slot. It must then be passed to `begin`."""

    def begin(self, attempts: Iterable[Attempt]) -> None: ...

    def admitted(self, attempt: Attempt) -> None: ...

    def ended(self, attempt: Attempt, report: Report, error: BaseException | None) -> None: ...

    def to_completer(self, attempt: Attempt, report: Report) -> None:
        """Hand the completer a report that an exchange cannot write."""

    def review_gates(self, gates: Iterable[str]) -> None:
        """Have the promoter look at these gates, whose waiting jobs may now fit."""

    def committed(self, unit: UnitOfWork, findings: Findings | None = None) -> None: ...

    def timers_changed(self) -> None: ...

    def cancelled(self, job_ids: set[int], gracefully: set[int]) -> None: ...

    def hook_failed(self, error: BaseException) -> None: ...

    def hooks_done(self) -> None: ...
