"""An asyncio-native durable job queue on SQLite and Postgres."""

from queuety_async.admin.records import (
    BlockedKey,
    BuriedGroup,
    Concern,
    DeadWorker,
    Dependencies,
    FairKey,
    Health,
    JobCount,
    JobList,
    JobRecord,
    LimitRecord,
    Metrics,
    OutputEvent,
    Progress,
    QueueRecord,
    RetryCount,
    ScheduleRecord,
    StepRecord,
    WorkerRecord,
    WorkflowRecord,
)
from queuety_async.admin.watching import Watch
from queuety_async.app import Queuety
from queuety_async.codec import to_plain
from queuety_async.definitions.control import Bury, Snooze
from queuety_async.definitions.options import Priority
from queuety_async.definitions.outcome import Outcome, OutcomeKind
from queuety_async.dispatch.batch import Batch, Chain
from queuety_async.dispatch.failure_handler import FailureHandler
from queuety_async.dispatch.pending import PendingJob
from queuety_async.errors import (
    AttemptError,
    BudgetExceeded,
    ConfigurationError,
    InvalidJob,
    InvalidState,
    JobFailed,
    JobNotFound,
    JobTimeout,
    ProcessDied,
    QueuetyError,
    ResultTimeout,
    ResultUnavailable,
    SchemaError,
    SignalTimeout,
    StorageUnavailable,
    WorkerLost,
    WorkflowCancelled,
)
from queuety_async.jobs.handler import Handler
from queuety_async.jobs.job import Job
from queuety_async.jobs.middleware import CallNext, Middleware
from queuety_async.jobs.running import RunningJob, current_job
from queuety_async.runtime.deferred import Deferred
from queuety_async.runtime.meter import Activity, Histogram
from queuety_async.settings import Settings
from queuety_async.storage.jobs import JobStatus
from queuety_async.worker.worker import Worker
from queuety_async.workflows.race import Signal, Sleep
from queuety_async.workflows.workflow import Workflow

__all__ = [
    "Activity",
    "AttemptError",
    "Batch",
    "BlockedKey",
    "BudgetExceeded",
    "BuriedGroup",
    "Bury",
    "CallNext",
    "Chain",
    "Concern",
    "ConfigurationError",
    "DeadWorker",
    "Deferred",
    "Dependencies",
    "FailureHandler",
    "FairKey",
    "Handler",
    "Health",
    "Histogram",
    "InvalidJob",
    "InvalidState",
    "Job",
    "JobCount",
    "JobFailed",
    "JobList",
    "JobNotFound",
    "JobRecord",
    "JobStatus",
    "JobTimeout",
    "LimitRecord",
    "Metrics",
    "Middleware",
    "Outcome",
    "OutcomeKind",
    "OutputEvent",
    "PendingJob",
    "Priority",
    "ProcessDied",
    "Progress",
    "QueueRecord",
    "Queuety",
    "QueuetyError",
    "ResultTimeout",
    "ResultUnavailable",
    "RetryCount",
    "RunningJob",
    "ScheduleRecord",
    "SchemaError",
    "Settings",
    "Signal",
    "SignalTimeout",
    "Sleep",
    "Snooze",
    "StepRecord",
    "StorageUnavailable",
    "Watch",
    "Worker",
    "WorkerLost",
    "WorkerRecord",
    "Workflow",
    "WorkflowCancelled",
    "WorkflowRecord",
    "current_job",
    "to_plain",
]
