"""Shorthand for the suite's tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from queuety_async.storage.jobs import Claim, ClaimedJob, JobQuery, JobState, NewJob, StoredJob
from queuety_async.storage.protocol import Storage, Transaction
from queuety_async.storage.records import Lease, among

WORKER, OTHER_WORKER = 101, 102


def job(**columns: Any) -> NewJob:
    usual = {"handler": "h", "queue": "q", "priority": 0, "payload": "{}", "fingerprint": 1}
    return NewJob(**{**usual, "max_attempts": 3, **columns})


def claim(limit: int = 10, **fields: Any) -> Claim:
    usual = {"worker_id": WORKER, "epoch": 0, "token": 1, "queues": ["q"], "plain": ["h"]}
    return Claim(**{**usual, "limit": limit, **fields})


async def enlist(storage: Storage) -> None:
    leases = [Lease(id, 0, "host", 1, 0, 0, 0, "{}") for id in (WORKER, OTHER_WORKER)]
    await storage.write(lambda tx: tx.put(leases))


async def take(storage: Storage, limit: int = 10, **fields: Any) -> Sequence[ClaimedJob]:
    await enlist(storage)
    return (await storage.exchange({}, claim(limit, **fields))).claimed


async def take_ids(storage: Storage, limit: int = 10, **fields: Any) -> list[int]:
    return [row.id for row in await take(storage, limit, **fields)]


async def stored(storage: Storage, job_id: int) -> StoredJob:
    (row,) = await storage.read(lambda tx: tx.jobs(JobQuery(1, ids=[job_id])))
    return row


async def change(storage: Storage, job_id: int, fields: Mapping[str, object]) -> JobState:
    async def procedure(tx: Transaction) -> JobState:
        (state,) = await tx.load(among("id", [job_id]))
        for name, value in fields.items():
            setattr(state, name, value)
        await tx.save([state])
        return state

    return await storage.write(procedure)


async def twins(storage: Storage, fingerprints: Sequence[int], until: str) -> dict[int, int]:
    return await storage.write(lambda tx: tx.twins(fingerprints, until, unresolved_too=True))
