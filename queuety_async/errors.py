"""Every exception that the library raises."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class AttemptError:
    """The record of the error that one attempt ended with."""

    attempt: int
    at: datetime
    type: str
    message: str
    traceback: str


class QueuetyError(Exception):
    """The base of every error that this library raises."""


class ConfigurationError(QueuetyError, ValueError):
    """A setting, URL or argument cannot be used as given."""


class InvalidJob(QueuetyError, ValueError):
    """A job, its payload or one of its options was refused. Nothing was stored."""


class InvalidState(QueuetyError, RuntimeError):
    """The call does not fit the present state of the job or the app."""


class JobNotFound(QueuetyError, LookupError):
    """No job has this id: it never existed, or was deleted or purged."""

    def __init__(self, job_id: int) -> None:
        super().__init__(job_id)
        self.job_id = job_id

    def __str__(self) -> str:
        return f"there is no job {self.job_id}"


class JobFailed(QueuetyError):
    """The job whose result was awaited is buried or cancelled. `error` is its last one.

    For a `step()` that has failed, `job_id` is the workflow's, and `step` names the step.
    """

    step: str | None = None

    def __init__(
        self, job_id: int, status: str, reason: str | None = None, error: AttemptError | None = None
    ) -> None:
        super().__init__(job_id, status, reason)
        self.error = error
        self.job_id = job_id
        self.status = status
        self.reason = reason

    def __str__(self) -> str:
        what = f"{self.step} failed" if self.step else f"job {self.job_id} was {self.status}"
        return what + (f": {self.reason}" if self.reason else "")


class JobTimeout(QueuetyError, TimeoutError):
    """An attempt ran past its timeout."""


class ResultTimeout(QueuetyError, TimeoutError):
    """The job had not finished when the wait for its result ended."""


class ResultUnavailable(QueuetyError):
    """The job completed, but its return value could not be stored or read back."""


class SignalTimeout(QueuetyError, TimeoutError):
    """A workflow's signal did not arrive in time."""


class WorkflowCancelled(QueuetyError):
    """Raised at a step of a workflow that was cancelled gracefully. Later steps may compensate."""


class WorkerLost(QueuetyError):
    """The worker that was running an attempt died or fell silent."""


class ProcessDied(QueuetyError):
    """The child process that was running an attempt was killed, or exited."""


class BudgetExceeded(QueuetyError):
    """A job was not dispatched because it would take a workflow past `max_cost_units`."""


class SchemaError(QueuetyError):
    """The database's schema is missing, outdated or too new for this code."""


class StorageUnavailable(QueuetyError):
    """The database did not answer or would not write.

    `maybe_stored` is true when the write was sent but its answer was lost.
    """

    def __init__(self, cause: str, maybe_stored: bool = False) -> None:
        super().__init__(cause, maybe_stored)
        self.cause = cause
        self.maybe_stored = maybe_stored

    def __str__(self) -> str:
        fate = "the change may have been stored" if self.maybe_stored else "nothing was stored"
        return f"{self.cause}; {fate}"


class StorageDown(StorageUnavailable):
    """The database can be written by nobody, so no other worker can take over a job."""


class WriteLocked(StorageDown):
    """Another connection has kept the database's only write lock for too long."""


class Contended(StorageUnavailable):
    """Another transaction held a lock for too long. Trying again at once is safe."""
