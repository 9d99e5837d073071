"""One unit of work: make some changes, follow up all that they imply, and commit."""

from collections.abc import Awaitable, Callable
from functools import partial

from queuety_async.inserts.ordering import pass_turns
from queuety_async.inserts.shared_commit import patiently
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobStatus, Stage
from queuety_async.storage.protocol import Mutex, Transaction
from queuety_async.storage.records import Alarm, IfLocked, among, at_most
from queuety_async.transitions import races
from queuety_async.transitions.admission import review_gates
from queuety_async.transitions.cancelling import cancel_children
from queuety_async.transitions.dependencies import (
    check_dependencies,
    follow_links,
    resume_following,
)
from queuety_async.transitions.locking import Rank
from queuety_async.transitions.refunds import pay_refunds
from queuety_async.transitions.steps import close_steps
from queuety_async.transitions.unit import EXPIRED, RACING, AlarmKind, UnitOfWork

type Work[T] = Callable[[UnitOfWork], Awaitable[T]]

_DUE_BATCH = 1000
_ALARM_BATCH = _RACES_AT_ONCE = 100
_PARENTS_AT_ONCE = 1000


async def commit_once[T](
    database: Database, work: Work[T], mutex: Mutex | None = None
) -> tuple[T, UnitOfWork]:
    """Raise `Contended` if a lock is not to be had at once."""

    async def procedure(tx: Transaction) -> tuple[T, UnitOfWork]:
        unit = UnitOfWork(tx, await tx.now())
        answer = await work(unit)
        while unit.ended_parents or unit.ended_children or unit.cancelled_waiters:
            await follow_links(unit)
            await cancel_children(unit)
            await close_steps(unit)
        await review_gates(unit)
        await unit.write()
        if unit.order_keys:
            unit.made_ready += await pass_turns(tx, unit.order_keys, unit.turns_ended, unit.now)
        return answer, unit

    answer, unit = await database.storage.write(procedure, mutex)
    database.endings.hint(unit.endings)
    for attempt in unit.unmetered:
        database.meter.count(*attempt)
    return answer, unit


async def commit[T](
    database: Database, work: Work[T], mutex: Mutex | None = None
) -> tuple[T, UnitOfWork]:
    return await patiently(partial(commit_once, database, work, mutex))


async def commit_fully[T](database: Database, work: Work[T], mutex: Mutex | None = None) -> T:
    """Also see a cascade that is too long for one transaction to its end."""
    answer, unit = await commit(database, work, mutex)

    parents, workflows = unit.unfinished_parents, unit.unfinished_workflows

    async def carry_on(following: UnitOfWork) -> None:
        following.locks.next(Rank.OTHER_JOBS)
        following.ended_parents.update(latest)
        following.cancelled_waiters.update(workflows)

    while parents or workflows:
        latest = [parents.popitem() for _ in range(min(len(parents), _PARENTS_AT_ONCE))]
        _, unit = await commit(database, carry_on, Mutex.TIMERS)
        parents |= unit.unfinished_parents
        workflows = unit.unfinished_workflows
    return answer


async def handle_due(unit: UnitOfWork) -> bool:
    """Act on a batch of what has fallen due. Return True if there may be more."""
    unit.locks.next(Rank.OTHER_JOBS)
    pending = among("status", [JobStatus.PENDING.value])
    expired = await unit.tx.load(
        at_most("expires_at", unit.now), pending, limit=_DUE_BATCH, if_locked=IfLocked.SKIP
    )
    for job in unit.track(expired):
        unit.cancel(job, EXPIRED)
    due = unit.track(await unit.tx.due(_DUE_BATCH))
    for job in [job for job in due if job.need == RACING][:_RACES_AT_ONCE]:
        if job.id not in unit.endings:  # it may itself have lost one of these races
            await races.finish(unit, job)
    undecided = [job for job in due if job.need == RACING]
    plain = [job for job in due if job.need != RACING and job.id not in unit.endings]
    for job in plain:
        unit.requeue(job, Stage.SCHEDULED if job.blockers else Stage.READY)
    await check_dependencies(unit, [job for job in plain if job.blockers])

    rung = at_most("due_at", unit.now)
    alarms = await unit.tx.take(Alarm, rung, limit=_ALARM_BATCH, if_locked=IfLocked.SKIP)
    await resume_following(unit, [int(a.subject) for a in alarms if a.kind == AlarmKind.DEPENDANTS])
    await pay_refunds(unit, [a.subject for a in alarms if a.kind == AlarmKind.REFUND])
    for alarm in alarms:
        if alarm.kind == AlarmKind.CHILDREN:
            unit.cancelled_waiters[int(alarm.subject)] = alarm.from_id
    is_full = _DUE_BATCH in (len(due), len(expired)) or len(alarms) == _ALARM_BATCH
    return is_full or bool(undecided)
