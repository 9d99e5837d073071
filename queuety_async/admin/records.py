"""What the inspecting calls return."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from queuety_async.definitions.options import Priority
from queuety_async.errors import AttemptError
from queuety_async.runtime.meter import Activity
from queuety_async.storage.jobs import JobStatus
from queuety_async.values import counted


@dataclass(frozen=True, slots=True)
class Progress:
    """What a job last reported with `current_job().progress()`."""

    done: float
    total: float | None
    message: str | None


@dataclass(frozen=True, slots=True)
class JobRecord:
    """A job as it stood when it was read."""

    id: int
    handler: str
    queue: str
    payload: Any
    priority: Priority
    status: JobStatus
    attempts: int
    max_attempts: int
    created_at: datetime
    available_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    result: Any
    progress: Progress | None
    meta: dict[str, str]
    parent_id: int | None
    errors: list[AttemptError]
    #: Why it was buried or cancelled, or why its result was not stored.
    note: str | None
    #: If it is pending: a few words, such as "its due time". `explain` says more.
    waits_for: str | None
    #: Once it has ended: the seconds of its last attempt, or of a workflow from its first step.
    ran_for: float | None


class JobList(list[JobRecord]):
    """What `jobs` found."""

    #: If its time ran out: the lowest id that it looked at. Pass that as `before` to go on.
    stopped_at: int | None = None
    #: The database's time as it began to look.
    read_at: datetime


class JobCount(int):
    """What `count` found."""

    stopped_at: int | None = None


@dataclass(frozen=True, slots=True)
class BuriedGroup:
    """The buried jobs of one handler that failed alike."""

    handler: str
    #: With "#" for each address, and number but a status code. It is what the filter `error` takes.
    error: str
    count: int
    newest_id: int


class BuriedGroups(list[BuriedGroup]):
    """The largest comes first."""

    stopped_at: int | None = None


@dataclass(frozen=True, slots=True)
class Dependencies:
    """The ids, up to 100 each, of a job's unmet dependencies and of the jobs that wait for it."""

    waits_for: list[int]
    dependants: list[int]
    #: The dependants that were cancelled with it.
    cancelled: list[int]


@dataclass(frozen=True, slots=True)
class QueueRecord:
    """One queue's health."""

    name: str
    counts: dict[JobStatus, int]
    paused: bool
    #: Seconds since the earliest of its ready jobs fell due.
    oldest_wait: float | None
    #: The live workers that serve it.
    workers: int
    #: Handlers with pending jobs here that none of those workers can run.
    unserved_handlers: list[str]
    #: For those of them that a worker does have, what their jobs wait for, to follow "a worker".
    unserved_reasons: dict[str, str]


@dataclass(frozen=True, slots=True)
class WorkerRecord:
    """A worker. One that is not `alive` is listed until its jobs have been recovered."""

    id: int
    host: str
    pid: int
    queues: list[str]
    concurrency: int
    cost_budget: int | None
    handlers: list[str]
    started_at: datetime
    last_seen: datetime
    alive: bool
    #: Jobs that timed out or were cancelled, but whose code runs on. Each keeps its slots.
    stuck_jobs: list[int]
    #: Why it can start no job, though it is alive.
    stalled: str | None

    @property
    def troubles(self) -> dict[str, str]:
        """A sentence for each, by its kind of concern."""
        name, stuck, found = f"The worker {self.host}:{self.pid}", self.stuck_jobs, {}
        if self.stalled:
            found["stalled_worker"] = f"{name} is stalled: {self.stalled}."
        if self.alive and stuck:
            jobs = counted(len(stuck), "job")
            ids = ", ".join(map(str, stuck[:10])) + (" and more" if stuck[10:] else "")
            found["stuck_jobs"] = f"{name} has {jobs} that it cannot stop: {ids}."
        return found


@dataclass(frozen=True, slots=True)
class LimitRecord:
    """A limit that is in use, that holds jobs, or that is overridden."""

    #: What `set_limit` and `release_limit` take, such as "group:ffmpeg".
    name: str
    description: str
    used: int
    capacity: int | None
    held_jobs: int
    overridden: bool
    #: When a snooze ends, or when a rate or a failure throttle next gets units back.
    frees_at: datetime | None
    #: If running jobs have filled it: their handlers, and how many other jobs of those are pending.
    #: A job is counted as held only once a worker with a free slot has come to it.
    handlers: list[str]
    other_pending: int


@dataclass(frozen=True, slots=True)
class BlockedKey:
    """An order key that a buried job holds up."""

    key: str
    job_id: int
    #: The jobs behind it, counted up to 1,000.
    waiting: int


@dataclass(frozen=True, slots=True)
class FairKey:
    """A fair key's backlog on one queue."""

    queue: str
    key: str
    pending: int


@dataclass(frozen=True, slots=True)
class DeadWorker:
    """A worker that fell silent in the last week."""

    host: str
    pid: int
    last_seen: datetime
    #: The running jobs that were recovered from it.
    jobs: int


@dataclass(frozen=True, slots=True)
class Concern:
    """Something that needs an operator's attention."""

    kind: str
    #: A whole sentence.
    text: str
    #: A filter for the jobs that it is about, if it is about jobs.
    jobs: dict[str, str]
    #: The queue that it is about, if any.
    queue: str | None


@dataclass(frozen=True, slots=True)
class Health:
    """The queue as a whole. It is healthy if there is no concern."""

    concerns: list[Concern]
    queues: list[QueueRecord]
    workers: list[WorkerRecord]
    dead_workers: list[DeadWorker]


@dataclass(frozen=True, slots=True)
class Metrics:
    """Attempts in the last `minutes`, or of all time if that is None."""

    minutes: int | None
    total: Activity
    handlers: dict[str, Activity]
    queues: dict[str, Activity]
    #: For each queue, its handlers.
    queue_handlers: dict[str, dict[str, Activity]]
    #: Each minute of the period, oldest first.
    timeline: list[tuple[datetime, Activity]]


@dataclass(frozen=True, slots=True)
class ScheduleRecord:
    """A recurring job."""

    name: str
    handler: str
    queue: str | None
    cron: str | None
    every: float | None
    tz: str
    overlap: str
    next_run: datetime
    last_run: datetime | None
    last_job_id: int | None
    #: The live workers that tick it. While there is none, `next_run` will not happen.
    workers: int
    #: Whether it was made by `save_schedule`, and not declared in code.
    saved: bool
    #: None if there is no last job, or if it has been purged.
    last_status: JobStatus | None
    #: Why its ticks are not made or their jobs do not run, as in "its queue is paused".
    stopped: str | None


@dataclass(frozen=True, slots=True)
class StepRecord:
    """One step of a workflow: `step`, `run`, `run_all`, `race`, `sleep` or `signal`.

    A `patch`, and a `cancel` that came between two steps, have their places among them too.
    """

    number: int
    kind: str
    #: That of the function, the first child's handler, the signal or the patch; a race's keywords.
    name: str
    #: waiting, completed, failed, timed out, cancelled, over budget, refused or superseded.
    status: str
    size: int
    completed: int
    failed: int
    #: The first 20 of its children.
    job_ids: list[int]
    until: datetime | None
    note: str | None
    #: The signals that would end it.
    signals: list[str]
    #: The keyword of the entry that won its race.
    winner: str | None
    #: The first 20 of its children that failed.
    failed_job_ids: list[int]
    #: The first 500 characters of the JSON that its signal carried.
    carried: str | None
    began_at: datetime | None


@dataclass(frozen=True, slots=True)
class WorkflowRecord:
    """A workflow's steps so far. Cost is counted only if it has a budget."""

    id: int
    steps: list[StepRecord]
    max_cost_units: int | None
    cost_units_used: int
    unread_signals: list[str]
    #: The step at which `WorkflowCancelled` is raised, after a graceful cancel.
    cancelled_at_step: int | None


@dataclass(frozen=True, slots=True)
class OutputEvent:
    """A value that a job has emitted."""

    #: Its place in the output that is being watched, from 1.
    number: int
    job_id: int
    #: It rises whenever the job starts again and may repeat itself; a workflow does from `step` on.
    attempt: int
    value: Any
    #: If the job is a workflow: the step that emitted it, or else the next one.
    step: int | None


class RetryCount(int):
    """The number of jobs that `retry_buried` retried."""

    #: Buried jobs that it left alone, because a workflow has already acted on their failure,
    #: or because they are workflows whose order key is busy.
    skipped = 0

    def describe(self) -> str:
        """Say what was retried and what was left alone, in a sentence or two."""
        why = "a workflow has dealt with their failure, or their order key is busy"
        left = f" Left {self.skipped:,} alone: {why}." if self.skipped else ""
        return f"Retried {counted(self, 'buried job')}.{left}"
