"""The small records kept beside jobs. A backend stores each kind in a table of its own.

A record's fields are the table's columns. The first `KEY` of them identify it, so putting
one again replaces it; a kind with no key is only ever appended and taken.
"""

from collections.abc import Collection
from enum import Enum, auto
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct


class Record(Struct, gc=False):
    TABLE: ClassVar[str]
    KEY: ClassVar[int] = 1


class Where(NamedTuple):
    """A condition on a field. Rows found by a bound come in that field's order."""

    field: str
    test: Literal["in", "is", "<=", ">="]
    value: object


class IfLocked(Enum):
    """What to do about a row that another transaction has locked."""

    WAIT = auto()  # briefly; then raise `Contended`
    FAIL = auto()  # raise `Contended` at once
    SKIP = auto()


def among(field: str, values: Collection[int] | Collection[str]) -> Where:
    return Where(field, "in", list(values))


def is_null(field: str) -> Where:
    return Where(field, "is", None)


def at_most(field: str, bound: float) -> Where:
    return Where(field, "<=", bound)


def at_least(field: str, bound: float) -> Where:
    return Where(field, ">=", bound)


class Tally(Record):
    """A change in the number of jobs of each status. Their sum is the count."""

    TABLE = "tallies"
    KEY = 0
    queue: str
    handler: str
    pending: int = 0
    processing: int = 0
    completed: int = 0
    buried: int = 0
    cancelled: int = 0


class Failure(Record):
    TABLE = "failures"
    KEY = 2
    job_id: int
    slot: int  # the attempt's place in a ring, which bounds the errors kept for a job
    attempt: int
    at: float
    type: str
    message: str
    traceback: str


class ProgressReport(Record):
    TABLE = "progress"
    job_id: int
    done: float
    total: float | None
    message: str | None


class FanOutProgress(ProgressReport):
    """How far a workflow's latest `run_all` has come. It shows unless the workflow has its own."""

    TABLE = "fan_outs"


class Link(Record):
    """A dependency that has not been met yet."""

    TABLE = "links"
    KEY = 2
    job_id: int
    needs_id: int
    broken: int = 0  # 1 once it has cancelled its job; kept in case that job is retried


class Gate(Record):
    """A limit that is in use. Its row is both its counter and its lock."""

    TABLE = "gates"
    name: str
    used: int = 0  # the units of running jobs, and of charges that have not been expired yet
    capacity: int = 0  # as the latest job declared it
    parked: int = 0  # the jobs that it holds, less those in `LineTally` rows
    has_line: int = 0  # 1 while jobs wait here, so an exchange starts no newcomer
    has_lapsed: int = 0  # 1 if jobs were left parked behind a promoted one that nobody took
    frees_at: float | None = None  # when its first charge expires
    review_at: float | None = None  # when to look at its line again
    kept_for: int | None = None  # a job that had its turn here, and now waits at another gate
    kept_need: str | None = None
    override: int | None = None  # an operator's capacity, in place of the code's
    last_keys: str | None = None  # JSON: for each priority, the fair key that was served last

    def limit(self, declared: int) -> int:
        return declared if self.override is None else self.override


class Charge(Record):
    """Units that count against a gate until they expire, such as starts against a rate."""

    TABLE = "charges"
    KEY = 0
    gate: str
    units: int
    expires_at: float


class Spend(Record):
    """What a job last said that it really used: of a rate key, or with "" of its budgets."""

    TABLE = "spends"
    KEY = 2
    job_id: int
    key: str
    claimed_at: float  # tells its attempts apart
    units: int
    increases: str = "[]"  # JSON: [time, units] of what it added to its rates and has not refunded


class Release(Record):
    """When an operator last had a gate forget its charges. Earlier ones cannot be refunded."""

    TABLE = "releases"
    gate: str
    at: float


class LineTally(Record):
    """Jobs that were parked as they were dispatched. A producer appends this and locks no gate."""

    TABLE = "line_tallies"
    KEY = 0
    gate: str
    jobs: int
    capacity: int


class Alias(Record):
    """The id of a job that was dropped under its key's rule, for the job whose run covers it."""

    TABLE = "aliases"
    id: int
    job_id: int


class Key(Record):
    """The job that covers the dispatches of a key that is debounced, collected or idempotent."""

    TABLE = "keys"
    fingerprint: int
    job_id: int
    first_at: float = 0
    last_at: float = 0
    items: int = 0
    size: int = 0  # of its payload, in bytes


class Part(Record):
    """Items that were collected for a job. They join its payload when it stops waiting for more."""

    TABLE = "parts"
    KEY = 2
    job_id: int
    number: int  # of the first item
    items: str  # a JSON array


class OrderKey(Record):
    """An order key that has jobs. Its row is also its lock."""

    TABLE = "order_keys"
    name: str
    job_id: int | None = None  # whose turn it is


class Alarm(Record):
    """A time to go on with work that was put off, such as the dependants of a job that has many."""

    TABLE = "alarms"
    KEY = 2
    kind: str
    subject: str
    due_at: float
    from_id: int = 0  # the jobs before this one have been seen to


class Notice(Record):
    """Something for a worker to do about a job. It stays until that is done."""

    TABLE = "notices"
    id: int
    kind: str
    job_id: int
    handler: str  # whose code is needed
    worker_id: int  # 0 until a worker takes it
    tries: int = 0


class Pause(Record):
    TABLE = "pauses"
    queue: str


class Lease(Record):
    """A worker. Its jobs are its own until `expires_at`."""

    TABLE = "workers"
    id: int
    epoch: int
    host: str
    pid: int
    started_at: float
    seen_at: float
    expires_at: float
    manifest: str  # JSON: its queues, handlers and schedules
    schema_version: int = 2  # the database refuses the lease of a worker that is too old for it
    trouble: str | None = None  # JSON: what keeps it from working, as of its last heartbeat


class Death(Record):
    """A worker that fell silent, and whose jobs were recovered. It is kept for a week."""

    TABLE = "deaths"
    worker_id: int
    host: str
    pid: int
    seen_at: float
    jobs: int  # that it was running
    schedules: str  # JSON: those that it declared


class ScheduleRow(Record):
    """A schedule, and how far its ticks have been enqueued."""

    TABLE = "schedules"
    name: str
    spec: str
    ticked_until: float
    last_tick: float | None = None
    last_job_id: int | None = None
    declared_at: float = 0  # by the latest worker that started with it
    removed: int = 0  # 1 once a later worker has run without it


class SavedSchedule(Record):
    """A schedule that is kept in the database, and not in code."""

    TABLE = "saved_schedules"
    name: str
    spec: str
    job: str  # JSON: what each tick stores
    due_at: float
    ticked_at: float  # when `due_at` was worked out
    last_tick: float | None = None
    last_job_id: int | None = None


class MetricsRow(Record):
    """One handler's attempts on one queue in one minute. Minute 0 holds those of all time."""

    TABLE = "figures"
    KEY = 3
    minute: int
    queue: str
    handler: str
    data: str


class WorkflowRow(Record):
    """A workflow that has taken a step."""

    TABLE = "workflows"
    id: int
    budget: int | None = None
    spent: int = 0
    steps: int = 0
    fan_out: int = 0  # the children of its latest step
    failed_step: int | None = None  # the step whose error buried it
    rewinds: int = 0
    cancel_at: int | None = None  # the step at which a graceful cancel is raised
    # When the attempt started that asked for its latest wait. Any later one has seen the answer.
    asked_in: float | None = None


class Step(Record):
    """What a workflow asked for and what came of it: one row, or one for each child or entry."""

    TABLE = "steps"
    KEY = 3
    workflow_id: int
    number: int
    slot: int
    kind: str
    name: str
    fingerprint: int = 0
    job_id: int | None = None
    until: float | None = None
    status: str | None = None  # None while it is open
    value: str | None = None  # JSON: the result, the signal's payload or the last error
    note: str | None = None
    entry: str | None = None  # its keyword in a race
    tolerant: int = 0  # 1 in a `run_all` with `return_exceptions`
    began_at: float | None = None


class SupersededStep(Record):
    """A row of a step that a retry has taken again. `rewind` counts the retries before that one."""

    TABLE = "superseded_steps"
    KEY = 4
    workflow_id: int
    rewind: int
    number: int
    slot: int
    kind: str
    name: str
    job_id: int | None
    until: float | None
    status: str | None
    note: str | None
    entry: str | None


class Signal(Record):
    """A signal that its workflow has not asked for yet."""

    TABLE = "signals"
    KEY = 2
    workflow_id: int
    number: int
    name: str
    payload: str


class Stream(Record):
    """The output of the job whose id is its name, and of its descendants. Its row is its lock."""

    TABLE = "streams"
    name: str
    last_number: int = 0
    # The rest is about the job's own output: how many bytes, and the last batch that was stored.
    size: int = 0
    writer: int = 0
    batch: int = 0
    step: int = 0
    attempt: int = 0


class Output(Record):
    """Values that one job has emitted, numbered in one stream."""

    TABLE = "outputs"
    KEY = 2
    stream_id: int
    last_number: int
    job_id: int
    attempt: int
    items: str  # a JSON array
    step: int = 0
