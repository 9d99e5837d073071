"""Storing jobs and reading them back."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from queuety_async.errors import InvalidJob
from queuety_async.inserts.shared_commit import patiently
from queuety_async.storage.jobs import Ending, JobQuery, NewJob
from queuety_async.storage.protocol import Storage, Transaction
from queuety_async.storage.records import Tally
from queuety_async.testing.conformance.fixtures import job, stored, take, twins


class Inserts:
    async def test_ids_rise_in_the_order_given(self, storage: Storage) -> None:
        for jobs in (
            [job(payload=str(n)) for n in range(437)],
            [job(payload=str(n), queue=f"q{n % 3}") for n in range(437)],
        ):
            ids = await storage.enqueue(jobs)
            query = JobQuery(1000, ids=ids)
            rows = await storage.read(lambda tx, query=query: tx.jobs(query))  # type: ignore[misc]
            assert [(row.id, row.payload) for row in reversed(rows)] == [
                (job_id, str(n)) for n, job_id in enumerate(ids)
            ]

    async def test_parts_are_stored_all_or_none(self, storage: Storage) -> None:
        def parts(*, fail: bool) -> Iterator[list[NewJob]]:
            yield [job(), job()]
            yield [job(priority=1)]
            if fail:
                raise InvalidJob("the third part")

        with suppress(InvalidJob):
            await storage.enqueue_parts(parts(fail=True))
        ids = await storage.enqueue_parts(parts(fail=False))
        assert [row.id for row in await take(storage)] == [ids[2], ids[0], ids[1]]

    async def test_an_id_is_never_used_again(self, storage: Storage) -> None:
        (first,) = await storage.enqueue([job()])
        await storage.write(
            lambda tx: tx.archive([Ending(first, "completed", 1, 3, 0, None, None)])
        )
        await storage.write(lambda tx: tx.erase([first]))
        assert (await storage.enqueue([job()]))[0] > first

    async def test_text_comes_back_unchanged(self, storage: Storage) -> None:
        text = '{"z": 1.10, "a":"\\u0000 é 😀 \' ; --", "big": 123456789012345678901234567890}'
        name = 'o\'brien "x" \\ queuety.jobs ünï'
        (job_id,) = await storage.enqueue(
            [job(payload=text, options=text, meta='{"k":"v"}', handler=name, queue=name)]
        )
        row = await stored(storage, job_id)
        assert (row.payload, row.options, row.handler, row.queue) == (text, text, name, name)
        (cut,) = await storage.read(lambda tx: tx.jobs(JobQuery(1, cut_at=5)))
        assert cut.payload == text[:5]

    async def test_a_job_is_due_after_its_delay_or_at_its_instant(self, storage: Storage) -> None:
        later = [job(stage="scheduled", delay=60), job(stage="scheduled", at=5e9)]
        delayed, timed = [await stored(storage, id) for id in await storage.enqueue(later)]
        assert abs(delayed.due_at - delayed.created_at - 60) < 1e-3
        assert timed.due_at == 5e9
        assert await storage.read(lambda tx: tx.next_due()) == delayed.due_at

    async def test_inserts_are_tallied(self, storage: Storage) -> None:
        await storage.enqueue([job(), job(), job(queue="other")])
        await storage.enqueue([job()])
        counts = await storage.read(lambda tx: tx.counts())
        assert sorted(counts, key=str) == [Tally("other", "h", 1), Tally("q", "h", 3)]

    async def test_miscounts_give_the_correction(self, storage: Storage) -> None:
        await storage.enqueue([job()])
        assert await storage.read(lambda tx: tx.miscounts()) == []
        await storage.write(lambda tx: tx.put([Tally("q", "h", pending=2, buried=-1)]))
        assert await storage.read(lambda tx: tx.miscounts()) == [Tally("q", "h", -2, buried=1)]

    async def test_a_twin_is_found_by_its_fingerprint(self, storage: Storage) -> None:
        (twin,) = await storage.enqueue([job(fingerprint=-7)])
        assert await twins(storage, [8, -7], "finished") == {-7: twin}

    async def test_a_running_job_is_a_twin_only_until_finished(self, storage: Storage) -> None:
        (first,) = await storage.enqueue([job()])
        assert await twins(storage, [1], "started") == {1: first}
        await take(storage)
        assert await twins(storage, [1], "finished") == {1: first}
        assert await twins(storage, [1], "started") == {}

    async def test_those_who_lock_a_key_take_turns(self, storage: Storage) -> None:
        async def insert_once(tx: Transaction) -> None:
            await tx.lock_keys([1])
            if not await tx.twins([1], "finished", unresolved_too=True):
                await tx.insert([job()])

        rivals = [storage.sibling() for _ in range(4)]
        try:
            await asyncio.gather(*(patiently(partial(r.write, insert_once)) for r in rivals))
        finally:
            for rival in rivals:
                await rival.close()
        assert len(await take(storage)) == 1

    async def test_queries_filter_across_live_jobs_and_history(self, storage: Storage) -> None:
        meta = '{"tenant":"a","x":"y"}'
        running, buried, other, child = await storage.enqueue(
            [job(), job(meta=meta), job(queue="r", handler="g"), job(parent_id=9, meta=meta)]
        )
        await take(storage, 1)
        await storage.write(lambda tx: tx.archive([Ending(buried, "buried", 1, 3, 0, None, "n")]))

        async def ids(limit: int = 10, **filters: Any) -> list[int]:
            rows = await storage.read(lambda tx: tx.jobs(JobQuery(limit, **filters)))
            return [row.id for row in rows]

        assert await ids() == [child, other, buried, running]
        assert await ids(2, before=child) == [other, buried]
        assert await ids(status="pending") == [child, other]
        assert await ids(status="processing") == [running]
        assert await ids(status="buried") == [buried]
        assert await ids(queue="r") == await ids(handler="g") == [other]
        assert await ids(meta='{"tenant":"a"}') == [child, buried]
        assert await ids(meta='{"tenant":"a","x":"z"}') == []
        assert await ids(parent_id=9) == [child]
