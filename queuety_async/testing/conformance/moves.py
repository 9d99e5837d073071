"""What a unit of work asks of a backend."""

from queuety_async.storage.jobs import CHANGING_FIELDS, Ending, JobState, Line, Usage
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Alarm, Hold, Pause, among
from queuety_async.testing.conformance.fixtures import change, job, stored, take


class Moves:
    async def test_every_changing_field_is_saved(self, storage: Storage) -> None:
        _, job_id = await storage.enqueue([job(), job()])
        values = ("cancelled", "parked", 1.5, 2.5, 3, 4, 5, 6, 7, 8, True, True, 9, "g", "n", 10.5)
        saved = await change(storage, job_id, dict(zip(CHANGING_FIELDS, values, strict=True)))
        assert await storage.read(lambda tx: tx.find(JobState, among("gate", ["g"]))) == [saved]

    async def test_due_gives_scheduled_jobs_whose_time_has_come(self, storage: Storage) -> None:
        second, first, _ = await storage.enqueue(
            [job(stage="scheduled", delay=delay) for delay in (200, 100, 9000)]
        )
        assert await storage.coordinate(lambda tx: tx.due(10)) == []
        await storage.advance(300)
        assert [s.id for s in await storage.coordinate(lambda tx: tx.due(10))] == [first, second]
        assert [s.id for s in await storage.coordinate(lambda tx: tx.due(1))] == [first]

    async def test_a_job_goes_to_history_and_comes_back_whole(self, storage: Storage) -> None:
        (job_id,) = await storage.enqueue([job(payload="[1]", meta="{}", priority=2, parent_id=5)])
        ending = Ending(job_id, "buried", 2, 4, 1, None, "why")
        await storage.coordinate(lambda tx: tx.archive([ending]))
        ended = await stored(storage, job_id)
        assert (ended.status, ended.attempts, ended.note) == ("buried", 2, "why")
        assert await storage.coordinate(lambda tx: tx.load(among("id", [job_id]))) == []

        await storage.coordinate(lambda tx: tx.restore([job_id]))
        (row,) = await take(storage)
        assert (row.payload, row.meta, row.priority, row.crashes) == ("[1]", "{}", 2, 1)
        assert row.watched and not row.started
        twin = await storage.write(lambda tx: tx.insert_unique([job()], "finished"))
        assert twin == [(job_id, False)]

    async def test_history_is_paged_by_id(self, storage: Storage) -> None:
        *ids, live = await storage.enqueue([job() for _ in range(4)])
        statuses = ("buried", "completed", "buried")
        endings = [Ending(*pair, 1, 3, 0, None, None) for pair in zip(ids, statuses, strict=True)]
        await storage.coordinate(lambda tx: tx.archive(endings))
        assert [s.id for s in await storage.read(lambda tx: tx.history(0, 2, None))] == ids[:2]
        buried = await storage.read(lambda tx: tx.history(ids[0], 9, "buried"))
        assert [summary.id for summary in buried] == ids[2:]
        summaries = await storage.read(lambda tx: tx.summaries([ids[1], live, 10**12]))
        assert {s.id: s.finished_at is None for s in summaries} == {ids[1]: False, live: True}

    async def test_usage_sums_the_unexpired_holds(self, storage: Storage) -> None:
        now = await storage.read(lambda tx: tx.now())
        holds = [Hold("a", 2, 9, job_id=1), Hold("a", 3, 9, None, now + 100), Hold("b", 1, 1, 2)]
        await storage.write(lambda tx: tx.put(holds))
        assert await storage.read(lambda tx: tx.usage(["a"])) == [Usage("a", 5, 9, now + 100)]
        await storage.advance(101)
        everything = await storage.read(lambda tx: tx.usage(None))
        assert sorted(everything, key=str) == [Usage("a", 2, 9, None), Usage("b", 1, 1, None)]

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
        heads = await storage.coordinate(lambda tx: tx.heads({"g": 2, "empty": 5}))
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

    async def test_next_due_counts_alarms_too(self, storage: Storage) -> None:
        assert await storage.read(lambda tx: tx.next_due()) is None
        await storage.enqueue([job(stage="scheduled", at=20.0)])
        await storage.write(lambda tx: tx.put([Alarm("gate", "g", 10.0)]))
        assert await storage.read(lambda tx: tx.next_due()) == 10.0
