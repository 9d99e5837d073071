"""Records, commits, leases, wake-ups and the schema."""

import asyncio
from contextlib import suppress
from typing import Any, get_args

import msgspec

from queuety_async.errors import InvalidState
from queuety_async.storage import records
from queuety_async.storage.protocol import ANYTHING, Mutex, Storage, Transaction
from queuety_async.storage.records import (
    Alarm,
    Lease,
    Record,
    WorkflowRow,
    among,
    at_least,
    at_most,
)
from queuety_async.testing.conformance.fixtures import WORKER, enlist, job

_SAMPLES = {int: 2**31 - 1, float: 1.8e9 + 0.123456, str: 'it\'s "é" \\u0000\n'}


class Transactions:
    async def test_every_kind_of_record_comes_back_equal(self, storage: Storage) -> None:
        async def round_trip(tx: Transaction) -> None:
            for kind in Record.__subclasses__():
                if kind.__module__ == records.__name__:
                    types = [field.type for field in msgspec.structs.fields(kind)]
                    fields: list[Any] = [_SAMPLES[(get_args(t) or [t])[0]] for t in types]
                    await tx.put([kind(*fields)])
                    assert await tx.find(kind) == await tx.take(kind) == [kind(*fields)]
                    assert await tx.find(kind) == []

        await storage.write(round_trip)

    async def test_putting_a_key_again_replaces_its_record(self, storage: Storage) -> None:
        await storage.write(lambda tx: tx.put([WorkflowRow(1, budget=5), WorkflowRow(2)]))
        await storage.write(lambda tx: tx.put([WorkflowRow(1, spent=3)]))
        assert await storage.write(lambda tx: tx.lock(WorkflowRow, among("id", [1]))) == [
            WorkflowRow(1, spent=3)
        ]

    async def test_a_bounded_take_gives_the_lowest_first(self, storage: Storage) -> None:
        alarms = [Alarm("gate", str(due_at), due_at) for due_at in (4.0, 1.0, 9.0, 2.0)]
        await storage.write(lambda tx: tx.put(alarms))
        taken = await storage.write(lambda tx: tx.take(Alarm, at_most("due_at", 5), limit=2))
        left = await storage.read(lambda tx: tx.find(Alarm, at_least("due_at", 0), limit=9))
        assert sorted(alarm.due_at for alarm in taken) == [1, 2]
        assert [alarm.due_at for alarm in left] == [4, 9]

    async def test_a_procedure_that_raises_leaves_nothing(self, storage: Storage) -> None:
        async def regret(tx: Transaction) -> None:
            await tx.insert([job()])
            raise InvalidState("no")

        with suppress(InvalidState):
            await storage.write(regret)
        assert await storage.read(lambda tx: tx.ready_queues()) == {}

    async def test_procedures_that_name_one_mutex_run_one_at_a_time(self, storage: Storage) -> None:
        async def increment(tx: Transaction) -> None:
            spent = sum(flow.spent for flow in await tx.find(WorkflowRow))
            await tx.put([WorkflowRow(1, spent=spent + 1)])

        async def count_to_ten() -> None:
            rival = storage.sibling()
            try:
                for _ in range(10):
                    await rival.write(increment, Mutex.OPERATOR)
            finally:
                await rival.close()

        await asyncio.gather(*(count_to_ten() for _ in range(3)))
        assert await storage.read(lambda tx: tx.find(WorkflowRow)) == [WorkflowRow(1, spent=30)]

    async def test_a_joined_procedure_commits_with_its_caller(self, storage: Storage) -> None:
        with suppress(InvalidState):
            async with storage.begin() as connection:
                await storage.join(connection, lambda tx: tx.insert([job(queue="undone")]))
                raise InvalidState("no")
        async with storage.begin() as connection:
            await storage.join(connection, lambda tx: tx.insert([job(queue="kept")]))
        assert list(await storage.read(lambda tx: tx.ready_queues())) == ["kept"]

    async def test_only_a_lease_that_exists_is_renewed(self, storage: Storage) -> None:
        assert not await storage.renew(WORKER, 30)
        await enlist(storage)
        assert await storage.renew(WORKER, 30)
        (lease,) = await storage.read(lambda tx: tx.find(Lease, at_least("expires_at", 1)))
        assert lease.id == WORKER
        assert abs(lease.expires_at - lease.seen_at - 30) < 1e-3

    async def test_the_clock_moves_for_every_connection(self, storage: Storage) -> None:
        other = storage.sibling()
        try:
            before = await other.read(lambda tx: tx.now())
            await storage.advance(86400)
            assert await other.read(lambda tx: tx.now()) >= before + 86400
        finally:
            await other.close()

    async def test_listeners_hear_of_jobs_from_here_and_elsewhere(self, storage: Storage) -> None:
        heard: asyncio.Queue[str] = asyncio.Queue()
        other = storage.sibling()
        try:
            async with storage.listen(heard.put_nowait), asyncio.timeout(30):
                assert await heard.get() == ANYTHING  # for what was missed before it listened
                await other.enqueue([job(queue="far")])
                assert await heard.get() in ("far", ANYTHING)
                await storage.enqueue([job(queue="near")])
                while await heard.get() != "near":
                    pass
        finally:
            await other.close()

    async def test_migrating_again_changes_nothing(self, storage: Storage) -> None:
        assert await storage.schema_version() == len(storage.migrations())
        assert await storage.migrate() == 0
        assert 1 <= await storage.oldest_supported() <= await storage.schema_version()
