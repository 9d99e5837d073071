"""One unit of work: make some changes, follow up all that they imply, and commit."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from queuety_async.runtime import Database
from queuety_async.storage.jobs import Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Alarm, at_most
from queuety_async.transitions.admission import review_gates
from queuety_async.transitions.dependencies import (
    check_dependencies,
    follow_links,
    resume_following,
)
from queuety_async.transitions.steps import cancel_children, close_steps
from queuety_async.transitions.unit import AlarmKind, UnitOfWork

T = TypeVar("T")
Work = Callable[[UnitOfWork], Awaitable[T]]

_DUE_BATCH = 1000
_ALARM_BATCH = 100


async def commit(database: Database, work: Work[T]) -> tuple[T, UnitOfWork]:
    async def procedure(tx: Transaction) -> tuple[T, UnitOfWork]:
        unit = UnitOfWork(tx, await tx.now())
        answer = await work(unit)
        while unit.ended_parents or unit.ended_children or unit.cancelled_waiters:
            await follow_links(unit)
            await cancel_children(unit)
            await close_steps(unit)
        await review_gates(unit)
        await unit.write()
        return answer, unit

    answer, unit = await database.coordinate(procedure)
    database.endings.hint(unit.endings)
    return answer, unit


async def commit_fully(database: Database, work: Work[T]) -> T:
    """Also see a cascade that is too long for one transaction to its end."""
    answer, unit = await commit(database, work)

    async def carry_on(following: UnitOfWork) -> None:
        following.ended_parents.update(unit.unfinished_parents)

    while unit.unfinished_parents:
        _, unit = await commit(database, carry_on)
    return answer


async def handle_due(unit: UnitOfWork) -> bool:
    """Act on a batch of what has fallen due. Call it first. True if there may be more."""
    due = unit.track(await unit.tx.due(_DUE_BATCH))
    for job in due:
        unit.requeue(job, Stage.WAITING if job.blockers else Stage.READY)
    await check_dependencies(unit, [job for job in due if job.blockers])

    alarms = await unit.tx.take(Alarm, at_most("due_at", unit.now), limit=_ALARM_BATCH)
    unit.gates_to_review.update(a.subject for a in alarms if a.kind == AlarmKind.GATE)
    parents = [int(a.subject) for a in alarms if a.kind == AlarmKind.DEPENDANTS]
    await resume_following(unit, parents)
    return len(due) == _DUE_BATCH or len(alarms) == _ALARM_BATCH
