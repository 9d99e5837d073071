"""The exchange."""

import asyncio

from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Pause, Tally
from queuety_async.storage.toolkit import CLAIMS_BETWEEN_SWEEPS
from queuety_async.testing.conformance.fixtures import (
    OTHER_WORKER,
    WORKER,
    change,
    claim,
    enlist,
    job,
    stored,
    take,
    take_ids,
)


class Claims:
    async def test_claims_go_by_queue_then_priority_then_age(self, storage: Storage) -> None:
        late, old, urgent, young = await storage.enqueue(
            [job(queue="a", priority=3), job(), job(priority=2), job()]
        )
        assert await take_ids(storage, queues=["q", "a"]) == [urgent, old, young, late]

    async def test_a_claim_takes_only_ready_jobs_up_to_its_limit(self, storage: Storage) -> None:
        await storage.enqueue([job(stage=stage) for stage in ("scheduled", "waiting", "parked")])
        ready = await storage.enqueue([job(), job(), job()])
        assert await take_ids(storage, 2) == ready[:2]
        assert await take_ids(storage) == ready[2:]

    async def test_a_plain_job_starts_and_any_other_is_reserved(self, storage: Storage) -> None:
        await storage.enqueue([job(), job(handler="g"), job(gated=True), job(queue="paid")])
        rows = await take(storage, queues=["q", "paid"], budgeted=["paid"])
        assert [(bool(row.started), row.attempts) for row in rows] == [(True, 1)] + [(False, 0)] * 3
        statuses = [(await stored(storage, row.id)).status for row in rows]
        assert statuses == ["processing", "pending", "pending", "pending"]
        assert await storage.read(lambda tx: tx.miscounts()) == []
        assert await take(storage, queues=["q", "paid"]) == []

    async def test_a_claim_leaves_what_it_is_told_to(self, storage: Storage) -> None:
        _, suspect, _, wanted = await storage.enqueue(
            [job(handler="g"), job(), job(queue="paused"), job()]
        )
        await change(storage, suspect, {"crashes": 2})
        await storage.write(lambda tx: tx.put([Pause("paused")]))
        taken = await take_ids(storage, queues=["paused", "q"], avoid=["g"], max_crashes=1)
        assert taken == [wanted]

    async def test_a_bookmark_hides_no_other_priority_or_queue(self, storage: Storage) -> None:
        elsewhere, high, low, mark, newer = await storage.enqueue(
            [job(queue="a"), job(priority=2), job(), job(priority=1), job(priority=1)]
        )
        taken = await take_ids(storage, queues=["a", "q"], bookmark=("q", 1, {"": mark}))
        assert [job_id for job_id in taken if job_id != mark] == [elsewhere, high, newer, low]

    async def test_a_claim_needs_a_lease_of_its_epoch(self, storage: Storage) -> None:
        await storage.enqueue([job()])
        assert await take(storage, epoch=1) == []
        assert await take(storage, worker_id=999) == []
        assert len(await take(storage)) == 1

    async def test_racing_claims_share_no_job(self, storage: Storage) -> None:
        ids = await storage.enqueue([job() for _ in range(300)])
        await enlist(storage)

        async def drain(worker_id: int) -> list[int]:
            rival, taken = storage.sibling(), []
            try:
                while rows := (await rival.exchange({}, claim(7, worker_id=worker_id))).claimed:
                    taken += [row.id for row in rows]
            finally:
                await rival.close()
            return taken

        shares = await asyncio.gather(drain(WORKER), drain(OTHER_WORKER))
        assert sorted(shares[0] + shares[1]) == ids

    async def test_an_exchange_archives_completions_and_claims(self, storage: Storage) -> None:
        first, second, third = await storage.enqueue([job(), job(), job()])
        await take(storage, 2)
        answer = await storage.exchange({second: '"two"', first: None}, claim())
        assert not answer.refused
        assert [row.id for row in answer.claimed] == [third]
        rows = [await stored(storage, job_id) for job_id in (first, second)]
        assert [(row.status, row.attempts, row.result) for row in rows] == [
            ("completed", 1, None),
            ("completed", 1, '"two"'),
        ]
        assert await storage.read(lambda tx: tx.counts()) == [Tally("q", "h", 0, 1, 2)]

    async def test_a_completion_is_refused_unless_plain_and_own(self, storage: Storage) -> None:
        watched, cancelled, own, others = await storage.enqueue([job() for _ in range(4)])
        await take(storage, 3)
        await take(storage, 1, worker_id=OTHER_WORKER)
        await change(storage, watched, {"watched": True})
        await change(storage, cancelled, {"status": "cancelled"})
        done = dict.fromkeys([watched, cancelled, own, others])
        assert sorted((await storage.exchange(done, claim(0))).refused) == [
            watched,
            cancelled,
            others,
        ]
        assert list((await storage.exchange({own: None}, claim(0))).refused) == [own]

    async def test_held_by_gives_one_workers_jobs_with_their_tokens(self, storage: Storage) -> None:
        own, _, _ = await storage.enqueue([job(), job(), job()])
        await take(storage, 1, token=42)
        await take(storage, 1, worker_id=OTHER_WORKER)
        held = await storage.write(lambda tx: tx.held_by(WORKER))
        assert [(state.id, state.token) for state in held] == [(own, 42)]

    async def test_a_claim_stops_at_its_bytes_but_takes_one_job(self, storage: Storage) -> None:
        ids = await storage.enqueue([job(payload="1" * 100)] * 5)
        assert await take_ids(storage, max_bytes=10) == ids[:1]
        assert await take_ids(storage, max_bytes=250) == ids[1:4]

    async def test_a_sweep_of_claims_loses_no_held_job(self, storage: Storage) -> None:
        done, held = await storage.enqueue([job(), job()])
        for token in (1, 2):
            await take(storage, 1, token=token)
        await storage.exchange({done: None}, claim(0, token=CLAIMS_BETWEEN_SWEEPS))
        assert [state.id for state in await storage.write(lambda tx: tx.held_by(WORKER))] == [held]

    async def test_ready_queues_give_the_wait_of_the_next_job(self, storage: Storage) -> None:
        await storage.enqueue(
            [job(), job(queue="a", at=9.0), job(queue="a", at=5.0, priority=3)]
            + [job(queue="later", stage="scheduled")] * 2
        )
        await take(storage)
        assert await storage.read(lambda tx: tx.ready_queues()) == {"a": 5.0, "q": None}
