"""What a unit of work asks of a backend."""

from queuety_async.storage.jobs import CHANGING_FIELDS, Ending, JobState, Line
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Alarm, Charge, Gate, Pause, among
from queuety_async.testing.conformance.fixtures import WORKER, change, job, stored, take, twins


class Moves:
    async def test_every_changing_field_is_saved(self, storage: Storage) -> None:
        _, job_id = await storage.enqueue([job(), job()])
        values = (
            "cancelled",
            "parked",
            1.5,
            2.5,
            3,
            4,
            5,
            6,
            7,
            8,
            True,
            True,
            9,
            "g",
            "n",
            10.5,
            "{}",
        )
        saved = await change(storage, job_id, dict(zip(CHANGING_FIELDS, values, strict=True)))
        assert await storage.read(lambda tx: tx.find(JobState, among("gate", ["g"]))) == [saved]

    async def test_due_gives_scheduled_jobs_whose_time_has_come(self, storage: Storage) -> None:
        second, first, _ = await storage.enqueue(
            [job(stage="scheduled", delay=delay) for delay in (200, 100, 9000)]
        )
        assert await storage.write(lambda tx: tx.due(10)) == []
        await storage.advance(300)
        assert [s.id for s in await storage.write(lambda tx: tx.due(10))] == [first, second]
        assert [s.id for s in await storage.write(lambda tx: tx.due(1))] == [first]

    async def test_a_job_goes_to_history_and_comes_back_whole(self, storage: Storage) -> None:
        (job_id,) = await storage.enqueue([job(payload="[1]", meta="{}", priority=2, parent_id=5)])
        ending = Ending(job_id, "buried", 2, 4, 1, None, "why")
        await storage.write(lambda tx: tx.archive([ending]))
        ended = await stored(storage, job_id)
        assert (ended.status, ended.attempts, ended.note) == ("buried", 2, "why")
        assert await storage.write(lambda tx: tx.load(among("id", [job_id]))) == []

        await storage.write(lambda tx: tx.restore([job_id]))
        (row,) = await take(storage)
        assert (row.payload, row.meta, row.priority, row.crashes) == ("[1]", "{}", 2, 1)
        assert row.watched and not row.started
        assert await twins(storage, [1], "finished") == {1: job_id}

    async def test_only_its_own_claim_marks_a_job_completed(self, storage: Storage) -> None:
        (job_id,) = await storage.enqueue([job()])
        await take(storage)
        assert not await storage.write(lambda tx: tx.mark_completed(job_id, WORKER, 2))
        assert await storage.write(lambda tx: tx.mark_completed(job_id, WORKER, 1))
        assert not await storage.write(lambda tx: tx.mark_completed(job_id, WORKER, 1))
        assert (await stored(storage, job_id)).status == "completed"

    async def test_history_is_paged_by_id(self, storage: Storage) -> None:
        *ids, live = await storage.enqueue([job() for _ in range(4)])
        statuses = ("buried", "completed", "buried")
        endings = [Ending(*pair, 1, 3, 0, None, None) for pair in zip(ids, statuses, strict=True)]
        await storage.write(lambda tx: tx.archive(endings))
        assert [s.id for s in await storage.read(lambda tx: tx.history(0, 2, None))] == ids[:2]
        buried = await storage.read(lambda tx: tx.history(ids[0], 9, "buried"))
        assert [summary.id for summary in buried] == ids[2:]
        summaries = await storage.read(lambda tx: tx.summaries([ids[1], live, 10**12]))
        assert {s.id: s.finished_at is None for s in summaries} == {ids[1]: False, live: True}

    async def test_locking_a_gate_creates_it_if_need_be(self, storage: Storage) -> None:
        await storage.write(lambda tx: tx.put([Gate("a", used=2)]))
        locked = await storage.write(lambda tx: tx.lock_or_create(Gate, ["b", "a"]))
        assert sorted(locked, key=str) == [Gate("a", used=2), Gate("b")]

    async def test_charges_expire_oldest_first_and_stop_counting(self, storage: Storage) -> None:
        now = await storage.read(lambda tx: tx.now())
        charges = [Charge("a", 1, now - 2), Charge("a", 2, now - 1), Charge("a", 4, now + 100)]
        await storage.write(lambda tx: tx.put(charges))
        await storage.write(lambda tx: tx.put([Gate("a", 7, frees_at=now - 2), Gate("b", 1)]))
        assert [gate.used for gate in await storage.read(lambda tx: tx.usage(["a"]))] == [4]
        assert len(await storage.read(lambda tx: tx.usage(None))) == 2
        for expected in ((1, now - 1), (2, now + 100), (0, now + 100)):
            expiries = await storage.write(lambda tx: tx.expire_charges(["a", "b"], now, 1))
            assert sorted(expiries) == [("a", *expected), ("b", 0, None)]

    async def test_a_promoted_job_is_ready_and_keeps_its_place(self, storage: Storage) -> None:
        first, _ = await storage.enqueue([job(stage="parked", gate="g", need="1/1")] * 2)
        await storage.write(lambda tx: tx.promote([first], 5e9))
        (row,) = await take(storage)
        assert (row.id, row.gate, row.need, bool(row.promoted)) == (first, "g", "1/1", True)

    async def test_heads_give_the_front_of_each_queues_line(self, storage: Storage) -> None:
        line = {"stage": "parked", "gate": "g", "need": "1/1"}
        old, _, urgent, elsewhere, other_gate = await storage.enqueue(
            [
                job(**line),
                job(**line),
                job(**line, priority=3),
                job(**line, queue="r"),
                job(**line | {"gate": "x"}),
            ]
        )
        heads = await storage.write(lambda tx: tx.heads({"g": 2, "empty": 5}))
        assert [state.id for state in heads if state.queue == "q"] == [urgent, old]
        assert [state.id for state in heads if state.queue != "q"] == [elsewhere]
        assert sorted(await storage.read(lambda tx: tx.lines()), key=str) == [
            Line("g", "h", "1/1", 4, old),
            Line("x", "h", "1/1", 1, other_gate),
        ]

    async def test_gates_in_use_are_found_by_prefix(self, storage: Storage) -> None:
        lines = [("a:1", "q"), ("b:1", "q"), ("b:1", "r"), ("b:2", "q"), ("c:1", "q")]
        await storage.enqueue([job(stage="parked", gate=g, queue=q) for g, q in lines * 2])
        assert sorted(await storage.read(lambda tx: tx.gates_in_use("b:"))) == lines[1:4]
        assert await storage.read(lambda tx: tx.gates_in_use("d:")) == []

    async def test_upcoming_work_is_scheduled_or_parked_and_unpaused(
        self, storage: Storage
    ) -> None:
        await storage.enqueue(
            [
                job(queue="a", stage="scheduled"),
                job(queue="b", stage="parked", gate="g"),
                job(queue="c", stage="waiting"),
            ]
        )
        assert await storage.read(lambda tx: tx.upcoming(["a"]))
        assert await storage.read(lambda tx: tx.upcoming(["b"]))
        await storage.write(lambda tx: tx.put([Pause("a"), Pause("b")]))
        assert not await storage.read(lambda tx: tx.upcoming(None))

    async def test_next_due_counts_alarms_and_reviews_too(self, storage: Storage) -> None:
        assert await storage.read(lambda tx: tx.next_due()) is None
        await storage.enqueue([job(stage="scheduled", at=20.0)])
        await storage.write(lambda tx: tx.put([Alarm("gate", "g", 10.0)]))
        assert await storage.read(lambda tx: tx.next_due()) == 10.0
        await storage.write(lambda tx: tx.put([Gate("g", review_at=5.0), Gate("idle")]))
        assert await storage.read(lambda tx: tx.next_due()) == 5.0
