"""A job's row at each point of its life, as backends store and return it.

Instants are seconds since the epoch on the database's clock. Payloads, results, options and
meta are JSON text, which a backend stores unchanged.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from queuety_async.storage.records import Record


class JobStatus(StrEnum):
    """Where a job stands. A delayed or blocked job is `PENDING`; `FAILED` is never set."""

    PENDING = "pending"
    PROCESSING = "processing"
    COMPLETED = "completed"
    FAILED = "failed"
    BURIED = "buried"
    CANCELLED = "cancelled"


class Stage(StrEnum):
    """What an unfinished job waits for. Claims read only the ready ones."""

    READY = "ready"  # a worker; or it has one, and `worker_id` says which
    SCHEDULED = "scheduled"  # `due_at`
    WAITING = "waiting"  # other jobs, or a signal
    PARKED = "parked"  # room at `gate`
    UNSERVED = "unserved"  # a worker whose code fits it
    UNRESOLVED = "unresolved"  # its key's rule, which is applied once its producer has committed
    ORDERED = "ordered"  # the earlier jobs of its order key


class NewJob(Struct, array_like=True, gc=False):
    """A job to insert. It is due at `at` if that is set, else `delay` from now."""

    handler: str
    queue: str
    priority: int
    payload: str
    fingerprint: int
    max_attempts: int
    stage: str = Stage.READY.value
    delay: float | None = None
    at: float | None = None
    options: str | None = None
    meta: str | None = None
    parent_id: int | None = None
    gated: bool = False
    watched: bool = False
    blockers: int = 0
    gate: str | None = None
    need: str | None = None
    fair_key: str | None = None
    order_key: str | None = None
    expires_in: float | None = None


class Claim(Struct, gc=False):
    """A worker's request for up to `limit` ready jobs, taken from `queues` in order.

    Within a queue and priority, fair keys take turns in descending order, with no key as "". The
    round goes on from the key that any worker took last. A job that has expired is only reserved.
    """

    worker_id: int
    epoch: int  # nothing is claimed unless the worker's record has this epoch
    token: int  # stored on each job, to fence its outcome
    limit: int
    queues: Sequence[str]
    plain: Sequence[str]  # handlers whose ungated jobs start with the claim; others are reserved
    budgeted: Sequence[str] = ()  # queues all of whose jobs are reserved
    avoid: Sequence[str] = ()  # handlers to leave for other workers
    max_crashes: int = 2**31 - 1
    # A queue, a priority, and the last id taken of some fair keys. Older jobs may be skipped.
    bookmark: tuple[str, int, Mapping[str, int]] | None = None
    max_bytes: int = 2**31 - 1  # no job is added once the payloads have this many


class Start(Struct, gc=False):
    """A reserved job, to be started if each of its gates has room."""

    job_id: int
    max_attempts: int
    holds: str | None


class GateUse(Struct, gc=False):
    """What the jobs of one exchange give back to a gate, and ask of it."""

    units: dict[int, int] = {}  # by job: negative if it has completed, else what it asks for
    limit: int = 0  # the lowest among those that ask
    window: float | None = None  # their units are charged for this long, and not held
    has_newcomers: bool = False  # some of those that ask were not promoted from this gate's line
    brings_line: bool = False  # jobs were parked behind one of them as they were dispatched


class Admissions(Struct, gc=False):
    """The part of an exchange that is about limits. The backend only does guarded arithmetic.

    A gate is closed if what is asked of it does not fit, if it has both a line and newcomers, or if
    it `has_lapsed`. A job that asks for no units needs room for one. A job starts unless one of its
    gates is closed, or it has expired. An override counts here only if it lowers the limit.
    """

    starts: list[Start] = []
    gates: dict[str, GateUse] = {}


class ClaimedJob(Struct, gc=False):
    id: int
    handler: str
    queue: str
    priority: int
    payload: str
    started: bool = False
    attempts: int = 0
    due_at: float = 0
    waited: float = 0  # from `due_at` to the claim
    watched: bool = False
    crashes: int = 0
    snoozes: int = 0
    options: str | None = None
    meta: str | None = None
    gate: str | None = None
    need: str | None = None
    promoted: bool | None = None  # from that gate's line, and not put there by its dispatch
    fair_key: str | None = None
    created_at: float = 0


class Exchanged(Struct, gc=False):
    refused: Sequence[int]  # completions not written: the job is watched, or not this worker's
    claimed: Sequence[ClaimedJob]
    started: Sequence[int] = ()
    # Gates with lines that got units back, or whose line began at dispatch. If no review follows,
    # one falls due after a second.
    to_review: Sequence[str] = ()


class Checkpoint(Struct, gc=False):
    """A step that a worker has taken itself, under this claim."""

    workflow_id: int
    worker_id: int
    token: int
    budget: int | None
    number: int
    kind: str
    name: str
    status: str
    value: str | None
    note: str | None
    began_at: float | None = None


class JobState(Record):
    """The part of an unfinished job's row that a unit of work reads and changes."""

    TABLE = "jobs"
    id: int
    handler: str
    queue: str
    priority: int
    parent_id: int | None
    options: str | None
    fair_key: str | None
    order_key: str | None
    expires_at: float | None
    # A held job may already be completed or cancelled: it is archived when its handler ends.
    status: str
    stage: str
    due_at: float
    started_at: float | None
    attempts: int
    max_attempts: int
    crashes: int
    snoozes: int
    worker_id: int | None
    token: int | None
    gated: bool  # a claim only reserves it, even if its handler is plain
    watched: bool  # its end has consequences, so only a unit of work may record it
    blockers: int  # links and workflow steps that it still waits for
    gate: str | None  # the limit in whose line it stands, parked or promoted
    need: str | None  # what it asks of that gate
    promoted_at: float | None  # equal to its dispatch time if it was put in line at dispatch
    holds: str | None  # JSON: the units that it has taken of each gate, until its run ends


CHANGING_FIELDS = JobState.__struct_fields__[JobState.__struct_fields__.index("status") :]


class Ending(Struct, gc=False):
    """A job's move into history."""

    id: int
    status: str
    attempts: int
    max_attempts: int
    crashes: int
    result: str | None
    note: str | None  # why it was buried or cancelled, or has no result


class JobSummary(Struct, gc=False):
    """A job's status without its bulk, wherever its row is."""

    id: int
    handler: str
    queue: str
    status: str
    parent_id: int | None
    created_at: float
    order_key: str | None
    finished_at: float | None  # None until it is in history


class StoredJob(Struct, gc=False):
    id: int
    handler: str
    queue: str
    priority: int
    payload: str
    options: str | None
    meta: str | None
    parent_id: int | None
    status: str
    attempts: int
    max_attempts: int
    created_at: float
    due_at: float
    started_at: float | None
    finished_at: float | None
    result: str | None
    note: str | None

    def for_its_code(self) -> ClaimedJob:
        """Return what a job's code is shown of it, outside an attempt."""
        row = ClaimedJob(self.id, self.handler, self.queue, self.priority, self.payload)
        row.attempts, row.due_at, row.created_at = self.attempts, self.due_at, self.created_at
        row.options, row.meta = self.options, self.meta
        return row


class JobQuery(Struct, frozen=True):
    """Jobs that match every field given, newest first."""

    limit: int
    ids: Sequence[int] | None = None
    status: str | None = None
    queue: str | None = None
    handler: str | None = None
    meta: str | None = None  # a JSON object, all of whose pairs the job's meta must have
    parent_id: int | None = None
    gate: str | None = None  # at which it is parked
    search: str | None = None  # in its payload or its last error, in any letter case
    before: int | None = None
    after: int | None = None
    ended_before: float | None = None  # which a job that has not ended also matches
    cut_at: int | None = None  # no more characters are needed of each payload and result

    @property
    def reads_unfinished(self) -> bool:
        # A held job that is already completed is found by id, or once it is archived.
        return self.status in (None, JobStatus.PENDING) or self.reads_only_held

    @property
    def reads_only_held(self) -> bool:
        """Of the unfinished jobs. A cancelled one is held for as long as its code runs on."""
        return self.status in (JobStatus.PROCESSING, JobStatus.CANCELLED)

    @property
    def reads_history(self) -> bool:
        return self.gate is None and self.status not in (JobStatus.PENDING, JobStatus.PROCESSING)

    @property
    def skips_completed(self) -> bool:
        return self.status not in (None, JobStatus.COMPLETED)


class Head(Struct, gc=False):
    """A job near the front of a gate's line."""

    id: int
    handler: str
    queue: str
    priority: int
    stage: str
    worker_id: int | None
    gate: str | None
    need: str | None
    promoted_at: float | None
    due_at: float
    fair_key: str | None


class Line(Struct, gc=False):
    """The jobs of one handler that wait at one gate with one need."""

    gate: str
    handler: str
    need: str | None
    size: int
    first_id: int
