"""What a backend provides. `queuety_async.testing.conformance` tests it.

A backend stores and decides nothing. Plain jobs need two of its calls, `enqueue` and `exchange`.
All else is a *procedure*: an async function in the core that is given a `Transaction`. A
procedure awaits nothing but that transaction and changes nothing outside it, so a backend may
run it on another thread, and again after a rollback.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from enum import IntEnum
from typing import Any, Protocol

from queuety_async.settings import Settings
from queuety_async.storage.jobs import (
    Admissions,
    Checkpoint,
    Claim,
    Ending,
    Exchanged,
    Head,
    JobQuery,
    JobState,
    JobSummary,
    Line,
    NewJob,
    StoredJob,
)
from queuety_async.storage.records import Gate, IfLocked, Output, Record, Tally, Where

# A wake-up's topic is a queue that has ready jobs, or one of these, which no queue can be called.
TIMERS = ","  # something was scheduled, or a notice was left
OUTPUT = ",output "  # followed by the id of a job whose stream has grown
ANYTHING = "*"

Listener = Callable[[str], None]
WAIT = IfLocked.WAIT


class Mutex(IntEnum):
    """Procedures that name the same mutex run one at a time. A worker's reports name none."""

    OPERATOR = 1  # whatever changes history, and recovery
    TIMERS = 2
    NOTICES = 3
    SCHEDULES = 4
    METRICS = 5
    TALLIES = 6


class Access(IntEnum):
    """What a procedure does on an application's connection that may be in no transaction."""

    READS = 1
    INSERTS_ONCE = 2  # its only call is one `insert`
    WRITES = 3


class Records(Protocol):
    """The clock, and the records of `storage.records`."""

    async def now(self) -> float:
        """The database's clock, plus the offset that `Storage.advance` moves."""

    async def find[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None
    ) -> list[R]: ...

    async def lock[R: Record](
        self, kind: type[R], *where: Where, if_locked: IfLocked = WAIT
    ) -> list[R]:
        """Like `find`, and lock them in the order of their keys until this transaction ends."""

    async def lock_or_create[R: Record](self, kind: type[R], names: Collection[str]) -> list[R]:
        """Lock records in the order of their names, creating those that are missing."""

    async def take[R: Record](
        self, kind: type[R], *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[R]:
        """Delete records and return them."""

    async def put(self, records: Sequence[Record]) -> None:
        """Store records of one kind and distinct keys, replacing those with the same key."""

    def announce(self, topic: str) -> None:
        """Wake the listeners of every process, once this transaction has committed."""


class Inserts(Protocol):
    @property
    def defers_keys(self) -> bool:
        """True in an application's transaction, if others may be open beside it."""

    async def insert(self, jobs: Sequence[NewJob]) -> list[int]:
        """Store, tally and announce jobs. Ids rise in their order and are never reused."""

    async def lock_keys(self, fingerprints: Collection[int] | None) -> None:
        """Take turns with others who lock one of these fingerprints, or with None any."""

    async def twins(
        self,
        fingerprints: Collection[int],
        until: str,
        *,
        unresolved_too: bool,
        besides: Collection[int] = (),
    ) -> dict[int, int]:
        """For each of these fingerprints that has one, the id of a pending or processing job.

        If `until` is "started", it must be pending, and not a workflow that has taken a step.
        `besides` are ids to pass over. With `defers_keys`, leave out any job that might not cover
        the caller's changes, and if `until` is "purged", any that is not unresolved.
        """

    async def amend(self, jobs: Sequence[tuple[int, str, float | None]]) -> None:
        """Give locked jobs a new payload and expiry, as (id, payload, expires_at)."""


class Transitions(Protocol):
    """Changes to jobs, for a unit of work. It tallies them itself, and writes each job once."""

    async def load(
        self, *where: Where, limit: int | None = None, if_locked: IfLocked = WAIT
    ) -> list[JobState]:
        """Unfinished jobs, locked. The first condition is on `id`, `gate` or `expires_at`."""

    async def due(self, limit: int) -> list[JobState]:
        """Scheduled jobs whose time has come, earliest first, locked. Locked ones are skipped."""

    async def firsts(self, order_keys: Collection[str]) -> list[JobState]:
        """Each key's oldest job that is ordered or unresolved. Lock them, or raise `Contended`."""

    async def predecessors(self, places: Sequence[tuple[str, int]]) -> list[int]:
        """For each (order key, id), the greatest lower id that is ordered or unresolved, or 0."""

    async def held_by(self, worker_id: int) -> list[JobState]:
        """The jobs that a worker has claimed, locked, once its exchanges have ended."""

    async def save(self, jobs: Sequence[JobState]) -> None: ...

    async def mark_completed(self, job_id: int, worker_id: int, token: int) -> bool:
        """In a handler's transaction, make a running job completed and watched.

        Return False if it no longer has this claim. The transaction must then be rolled back.
        """

    async def archive(self, endings: Sequence[Ending]) -> None: ...

    async def restore(self, ids: Sequence[int]) -> None:
        """Move jobs out of history: pending, ready, due now, gated, watched, and with no expiry."""

    async def erase(self, ids: Sequence[int]) -> None:
        """Delete jobs from history."""

    async def expire_charges(
        self, gates: Collection[str], now: float, limit: int
    ) -> list[tuple[str, int, float | None]]:
        """Delete up to `limit` expired charges of each: (gate, their units, the next expiry)."""

    async def heads(self, depths: Mapping[str, int]) -> list[Head]:
        """For each gate and each queue, the first `depth` jobs in line.

        The order is by priority, then by fair key from the greatest down to none, then by id.
        """

    async def heads_in_turns(self, gates: Sequence[Gate], depths: Mapping[str, int]) -> list[Head]:
        """For lines that have fair keys, in each queue and priority: `depth` jobs with no key, and
        the oldest parked jobs of the `depth` keys that follow the gate's last, in equal shares that
        add up to more than `depth`. Also, for each queue, `depth` promoted jobs that have keys.
        """

    async def promote(self, ids: Sequence[int], now: float) -> None:
        """Make parked jobs ready, keeping their places. Raise `Contended` if one is locked."""


class Queries(Protocol):
    async def jobs(self, query: JobQuery) -> list[StoredJob]: ...

    async def count(self, query: JobQuery) -> int:
        """How many jobs match, whatever the query's limit."""

    async def summaries(self, ids: Collection[int]) -> list[JobSummary]: ...

    async def history(self, after_id: int, limit: int, status: str | None) -> list[JobSummary]:
        """Finished jobs in the order of their ids."""

    async def counts(self) -> list[Tally]:
        """The sum of the tallies, for each queue and handler."""

    async def miscounts(self) -> list[Tally]:
        """The jobs really there less the tallies, where these differ. Reads every job."""

    async def usage(self, gates: Collection[str] | None) -> list[Gate]:
        """These gates, or all, with the charges that have expired taken out of `used`."""

    async def output(self, places: Sequence[tuple[int, int]], limit: int) -> list[list[Output]]:
        """For each (stream, number), the first `limit` rows that have a later value, in order."""

    async def lines(self) -> list[Line]:
        """Reads every job in a line."""

    async def gates_in_use(self, prefix: str) -> list[tuple[str, str]]:
        """Each (gate, queue) with a job in line, of the gates whose names start with `prefix`."""

    async def ready_queues(self, keys: int = 1) -> dict[str, float | None]:
        """Queues with ready jobs; for each, when the oldest that is next in line fell due.

        Up to `keys` fair keys of each priority are looked at.
        """

    async def earliest_due(self, queues: Sequence[str], limit: int) -> list[tuple[float, bool]]:
        """For each of these queues, the least `due_at` among the first `limit` unclaimed ready jobs
        of each priority, with and without fair keys; or else infinity.

        The flag is false if one such list is full and has no job that was due when it was made.
        Only then could a job behind it have been due for longer.
        """

    async def blocked_keys(self, limit: int, most: int) -> list[tuple[str, int, int]]:
        """Order keys whose turn a buried job has: (key, that job, up to `most` behind it)."""

    async def fair_keys(self, limit: int, newest: int) -> list[tuple[str, str, int]]:
        """The (queue, fair key, pending jobs) with the most, among the `newest` unfinished jobs."""

    async def next_due(self) -> float | None:
        """The earliest time of a scheduled job, an expiry, an alarm or a gate's review."""

    async def upcoming(self, queues: Sequence[str] | None) -> bool:
        """Whether these queues, or any, have scheduled or parked jobs and are not paused."""


class Transaction(Records, Inserts, Transitions, Queries, Protocol):
    """Everything that a procedure can ask of the database."""


type Procedure[T] = Callable[[Transaction], Awaitable[T]]


class Storage(Protocol):
    """One database. Calls end in bounded time; failures raise `StorageUnavailable`."""

    #: How many exchanges of one worker can usefully be under way at once.
    lanes: int
    #: Whether an open transaction keeps all others from writing.
    single_writer: bool

    def __init__(self, settings: Settings) -> None:
        """Check the URL. No I/O."""

    async def schema_version(self) -> int:
        """The number of the last migration applied; 0, creating nothing, if there is none."""

    async def oldest_supported(self) -> int:
        """The lowest schema version whose code can use this database."""

    def migrations(self) -> list[str]:
        """The SQL of migrations 1, 2, ..., each of which records its own number."""

    async def migrate(self) -> int:
        """Apply each missing migration once, whoever else is at it. Return how many."""

    async def close(self) -> None: ...

    def sibling(self) -> Storage:
        """The same database through connections of its own, for another event loop."""

    async def enqueue(self, jobs: Sequence[NewJob]) -> list[int]:
        """`Transaction.insert` as one commit."""

    def try_enqueue(self, jobs: Sequence[NewJob]) -> list[int] | None:
        """`enqueue` on the caller's thread, which has no event loop. None if it would have to wait.

        A backend may always return None. Nothing has then been stored, and `enqueue` is called.
        """

    async def enqueue_parts(self, parts: Iterable[Sequence[NewJob]]) -> list[int]:
        """`enqueue` for jobs that take time to make: one part may be stored while the next is made.

        The parts are drawn on the caller's thread. If that raises, nothing is stored.
        """

    async def exchange(
        self,
        completed: Mapping[int, str | None],
        claim: Claim,
        admissions: Admissions | None = None,
    ) -> Exchanged:
        """In one commit, archive the worker's completed jobs, claim more, and start reserved ones.

        Only an archived job gives its units back. Like claims, starts need the worker's epoch.
        """

    async def checkpoint(self, steps: Sequence[Checkpoint]) -> Collection[int]:
        """In one commit, record steps. Return the workflows whose steps were recorded.

        One is refused unless its job is processing under its claim, and its number is free. With
        it, the workflow's row gets its budget and its count of steps, and the job is back at its
        first attempt, with no crashes.
        """

    async def renew(self, worker_id: int, duration: float, trouble: str | None = None) -> bool:
        """Extend a lease, or return False if it is gone. The connection is kept for next time."""

    async def read[T](self, procedure: Procedure[T]) -> T:
        """Run a procedure on one snapshot. It locks nothing."""

    async def write[T](self, procedure: Procedure[T], mutex: Mutex | None = None) -> T:
        """Run a procedure as one commit. It holds no lock while it waits for the caller's loop."""

    async def join[T](self, connection: Any, procedure: Procedure[T]) -> T:
        """Run a procedure in a transaction of the caller's, and leave that open."""

    def join_blocking[T](self, connection: Any, procedure: Procedure[T], access: Access) -> T:
        """`join` for a sync connection, on the caller's thread. The app may not be open."""

    def begin(self) -> AbstractAsyncContextManager[Any]:
        """A driver's connection for a handler, in a transaction that commits on a clean exit."""

    def listen(self, listener: Listener) -> AbstractAsyncContextManager[None]:
        """Call `listener` with each wake-up's topic. Some may be lost or merged."""

    async def advance(self, seconds: float) -> None:
        """Move the clock of every process that uses this database. For tests."""
