"""Taking jobs back from workers: from dead ones, and from one that has lost track of its claims."""

from collections.abc import Collection

from queuety_async.errors import WorkerLost
from queuety_async.jobs.options import read_asked_leniently
from queuety_async.jobs.outcome import OutcomeKind
from queuety_async.ledger.ledger import NOBODY, Ledger, NoticeKind
from queuety_async.ledger.manifest import Manifest, read_manifest
from queuety_async.ledger.outcomes import ErrorText
from queuety_async.ledger.reports import release
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage
from queuety_async.storage.protocol import TIMERS
from queuety_async.storage.records import Lease, Notice, among, at_most
from queuety_async.values import MAX_COUNT

# After this many crashes a job may be their cause, so each worker runs one such job at a time.
SUSPECT_CRASHES = 2


async def recover_lost(ledger: Ledger, own_id: int = NOBODY) -> int:
    """Give the number of attempts that were lost."""
    expired = at_most("expires_at", ledger.now)
    others = {lease.id for lease in await ledger.tx.find(Lease, expired)} - {own_id}
    lost = 0
    for lease in await ledger.tx.take(Lease, among("id", others), expired):
        cause = f"the worker on {lease.host}, process {lease.pid}, stopped answering"
        lost += await _take_back(ledger, lease.id, read_manifest(lease), cause)
    return lost


async def recover_orphans(ledger: Ledger) -> int:
    """Likewise for workers whose leases were deleted by hand. It reads every running job."""
    query = JobQuery(MAX_COUNT, status=JobStatus.PROCESSING.value, cut_at=1)
    running = await ledger.load([job.id for job in await ledger.tx.jobs(query)])
    owners = {job.worker_id for job in running.values() if job.worker_id is not None}
    lost = 0
    for worker_id in owners - {lease.id for lease in await ledger.tx.find(Lease)}:
        lost += await _take_back(ledger, worker_id, Manifest(), "its worker's record is gone")
    return lost


async def release_strays(ledger: Ledger, worker_id: int, held: Collection[tuple[int, int]]) -> None:
    """Give back the jobs that a worker owns but does not know of, by (id, token).

    Its epoch must have been changed first, or a claim that is still on its way could add more.
    """
    jobs = await ledger.tx.held_by(worker_id)
    for job in ledger.track(job for job in jobs if (job.id, job.token) not in held):
        release(ledger, job)


async def hand_on_notices(ledger: Ledger, worker_id: int, *, refund: bool) -> None:
    """Leave a worker's hooks to others. Only a crash counts against a hook's tries."""
    notices = await ledger.tx.take(Notice, among("worker_id", [worker_id]))
    hooks = [notice for notice in notices if notice.kind != NoticeKind.CANCEL]
    for notice in hooks:
        notice.worker_id = NOBODY
        notice.tries = max(notice.tries - refund, 0)
        ledger.tx.announce(TIMERS)
    await ledger.tx.put(hooks)


async def _take_back(ledger: Ledger, worker_id: int, manifest: Manifest, cause: str) -> int:
    lost = 0
    for job in ledger.track(await ledger.tx.held_by(worker_id)):
        lost += job.status == JobStatus.PROCESSING
        if job.status == JobStatus.PROCESSING and not manifest.stopped:
            _crash(ledger, job, manifest, cause)
        else:
            release(ledger, job)
    await hand_on_notices(ledger, worker_id, refund=manifest.stopped)
    return lost


def _crash(ledger: Ledger, job: JobState, manifest: Manifest, cause: str) -> None:
    if (tries := manifest.handlers.get(manifest.name_for(job.handler) or "")) is not None:
        job.max_attempts = tries.given(read_asked_leniently(job.options).max_attempts)
    error = ErrorText(WorkerLost.__name__, cause)
    ledger.record_failure(job, error, job.attempts)
    job.crashes += 1
    if job.attempts >= job.max_attempts:
        ledger.bury(job, error, has_hook=True, worker_id=NOBODY)
        ledger.meter(job, OutcomeKind.BURIED)
    else:
        ledger.meter(job, OutcomeKind.RETRIED)
        ledger.requeue(job, Stage.READY, ledger.now)
        job.gated = job.gated or job.crashes >= SUSPECT_CRASHES
