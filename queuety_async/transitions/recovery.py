"""Taking jobs back from workers: from dead ones, and from one that has lost track of its claims."""

from collections.abc import Collection

from queuety_async import codec
from queuety_async.definitions.options import read_options_leniently
from queuety_async.definitions.outcome import OutcomeKind
from queuety_async.errors import WorkerLost
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage
from queuety_async.storage.protocol import TIMERS
from queuety_async.storage.records import Death, Lease, Notice, among, at_most
from queuety_async.transitions.reporting import release
from queuety_async.transitions.reports import ErrorText
from queuety_async.transitions.unit import NOBODY, STOPPING_NOTICES, UnitOfWork
from queuety_async.transitions.worker_info import WorkerInfo, read_info
from queuety_async.values import MAX_COUNT

# After this many crashes a job may be their cause. See `worker/quarantine.py`.
SUSPECT_CRASHES = 2
# The count of the suspect that had started last before a crash jumps to this.
ISOLATED_CRASHES = 1000


async def recover_expired(unit: UnitOfWork) -> int:
    return await recover_lost(unit, await unit.tx.find(Lease, at_most("expires_at", unit.now)))


async def recover_lost(unit: UnitOfWork, leases: Collection[Lease]) -> int:
    """Spare any lease that has been renewed since. Return the number of attempts that were lost."""
    seen_at, lost = {lease.id: lease.seen_at for lease in leases}, 0
    for lease in await unit.tx.lock(Lease, among("id", seen_at)):
        if lease.seen_at == seen_at[lease.id]:
            await unit.tx.take(Lease, among("id", [lease.id]))
            cause = f"the worker on {lease.host}, process {lease.pid}, stopped answering"
            lost += (jobs := await take_back(unit, lease.id, info := read_info(lease), cause))
            if not info.stopped:
                schedules = codec.encode(info.schedules).decode()
                death = Death(lease.id, lease.host, lease.pid, lease.seen_at, jobs, schedules)
                await unit.tx.put([death])
    return lost


async def recover_orphans(unit: UnitOfWork) -> int:
    """Recover from workers whose leases were deleted by hand. It reads every running job."""
    query = JobQuery(MAX_COUNT, status=JobStatus.PROCESSING.value, cut_at=1)
    running = await unit.tx.find(
        JobState, among("id", [job.id for job in await unit.tx.jobs(query)])
    )
    owners = {job.worker_id for job in running if job.worker_id is not None}
    lost = 0
    for worker_id in owners - {lease.id for lease in await unit.tx.find(Lease)}:
        lost += await take_back(unit, worker_id, WorkerInfo(), "its worker's record is gone")
    return lost


async def release_strays(
    unit: UnitOfWork, worker_id: int, held: Collection[tuple[int, int]]
) -> None:
    """Give back the jobs that a worker owns but does not know of, by (id, token).

    Its epoch must have been changed first, or a claim that is still on its way could add more.
    """
    jobs = await unit.tx.held_by(worker_id)
    for job in unit.track(job for job in jobs if (job.id, job.token) not in held):
        release(unit, job)


async def hand_on_notices(unit: UnitOfWork, worker_id: int, *, refund: bool) -> None:
    """Leave a worker's hooks to others. Only a crash counts against a hook's tries."""
    notices = await unit.tx.take(Notice, among("worker_id", [worker_id]))
    hooks = [notice for notice in notices if notice.kind not in STOPPING_NOTICES]
    for notice in hooks:
        notice.worker_id = NOBODY
        notice.tries = max(notice.tries - refund, 0)
        unit.tx.announce(TIMERS)
    await unit.tx.put(hooks)


async def take_back(unit: UnitOfWork, worker_id: int, info: WorkerInfo, cause: str) -> int:
    held = unit.track(await unit.tx.held_by(worker_id))
    running = [job for job in held if job.status == JobStatus.PROCESSING]
    if suspects := [job for job in running if job.crashes >= SUSPECT_CRASHES and not info.stopped]:
        latest = max(suspects, key=lambda job: job.started_at or 0)
        latest.crashes = max(latest.crashes, ISOLATED_CRASHES - 1)
    for job in held:
        if job.status == JobStatus.PROCESSING and not info.stopped:
            _crash(unit, job, info, cause, was_alone=len(running) == 1)
        else:
            release(unit, job)
    await hand_on_notices(unit, worker_id, refund=info.stopped)
    return len(running)


def _crash(
    unit: UnitOfWork, job: JobState, info: WorkerInfo, cause: str, *, was_alone: bool
) -> None:
    if (tries := info.handlers.get(info.name_for(job.handler) or "")) is not None:
        job.max_attempts = tries.given(read_options_leniently(job.options).max_attempts)
    error = ErrorText(WorkerLost.__name__, cause)
    unit.record_failure(job, error, job.attempts)
    job.crashes += 1
    if job.attempts >= job.max_attempts:
        # Another job may have caused the crash. But a single attempt asks for no repeat.
        if was_alone or job.max_attempts == 1:
            unit.bury(job, error, has_hook=True, worker_id=NOBODY)
            return unit.meter(job, OutcomeKind.BURIED)
        unit.refund(job)
    unit.meter(job, OutcomeKind.RETRIED)
    unit.requeue(job, Stage.READY, unit.now)
    job.gated = job.gated or job.crashes >= SUSPECT_CRASHES
