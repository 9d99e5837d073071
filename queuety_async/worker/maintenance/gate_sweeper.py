"""Keeps the gates' tables small: expires charges, folds in line tallies, and drops idle gates."""

from queuety_async.runtime import Database
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Gate, IfLocked, LineTally, among, at_most, is_null
from queuety_async.transitions.commit import commit
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.worker.routes import Routes

_GATES_AT_ONCE = 200
_MOST_ROUNDS = 100  # the maintainer has other jobs, and comes back in a second
_DELETED_AT_ONCE = 2000


async def is_needed(tx: Transaction, now: float) -> bool:
    expired = await tx.find(Gate, at_most("frees_at", now), limit=1)
    return bool(expired or await tx.find(LineTally, limit=1))


async def sweep(database: Database, routes: Routes) -> None:
    async def work(unit: UnitOfWork) -> bool:
        expired = await unit.tx.find(Gate, at_most("frees_at", began), limit=_GATES_AT_ONCE)
        tallies = await unit.tx.take(LineTally, limit=_GATES_AT_ONCE, if_locked=IfLocked.SKIP)
        unit.gates_to_review.update(gate.name for gate in expired)
        for tally in tallies:
            unit.parked[tally.gate] += tally.jobs
            unit.capacities[tally.gate] = tally.capacity
        return bool(expired) or len(tallies) == _GATES_AT_ONCE

    began = await database.read(lambda tx: tx.now())
    for _ in range(_MOST_ROUNDS):
        more, unit = await commit(database, work)
        routes.committed(unit)
        if not more:
            break


async def delete_unused(database: Database) -> None:
    async def delete(tx: Transaction) -> int:
        unused = [among(column, [0]) for column in ("used", "parked", "has_line")]
        unused.append(is_null("override"))
        return len(await tx.take(Gate, *unused, limit=_DELETED_AT_ONCE, if_locked=IfLocked.SKIP))

    while await database.write(delete) == _DELETED_AT_ONCE:
        pass
