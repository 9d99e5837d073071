"""One ledger transaction: make some changes, follow up all that they imply, and commit."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from queuety_async.ledger.admission import review_gates
from queuety_async.ledger.dependencies import check_dependencies, follow_links, resume_following
from queuety_async.ledger.ledger import AlarmKind, Ledger
from queuety_async.ledger.steps import cancel_children, close_steps
from queuety_async.runtime import Database
from queuety_async.storage.jobs import Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Alarm, at_most

T = TypeVar("T")
Work = Callable[[Ledger], Awaitable[T]]

_DUE_BATCH = 1000
_ALARM_BATCH = 100


async def settle(database: Database, work: Work[T]) -> tuple[T, Ledger]:
    async def procedure(tx: Transaction) -> tuple[T, Ledger]:
        ledger = Ledger(tx, await tx.now())
        answer = await work(ledger)
        while ledger.ended_parents or ledger.ended_children or ledger.cancelled_waiters:
            await follow_links(ledger)
            await cancel_children(ledger)
            await close_steps(ledger)
        await review_gates(ledger)
        await ledger.write()
        return answer, ledger

    answer, ledger = await database.coordinate(procedure)
    database.endings.hint(ledger.endings)
    return answer, ledger


async def settle_fully(database: Database, work: Work[T]) -> T:
    """Also see a cascade that is too long for one transaction to its end."""
    answer, ledger = await settle(database, work)

    async def carry_on(following: Ledger) -> None:
        following.ended_parents.update(ledger.unfinished_parents)

    while ledger.unfinished_parents:
        _, ledger = await settle(database, carry_on)
    return answer


async def handle_due(ledger: Ledger) -> bool:
    """Act on a batch of what has fallen due. Call it first. True if there may be more."""
    due = ledger.track(await ledger.tx.due(_DUE_BATCH))
    for job in due:
        ledger.requeue(job, Stage.WAITING if job.blockers else Stage.READY)
    await check_dependencies(ledger, [job for job in due if job.blockers])

    alarms = await ledger.tx.take(Alarm, at_most("due_at", ledger.now), limit=_ALARM_BATCH)
    ledger.gates_to_review.update(a.subject for a in alarms if a.kind == AlarmKind.GATE)
    parents = [int(a.subject) for a in alarms if a.kind == AlarmKind.DEPENDANTS]
    await resume_following(ledger, parents)
    return len(due) == _DUE_BATCH or len(alarms) == _ALARM_BATCH
