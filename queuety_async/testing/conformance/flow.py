"""Fair keys, order keys, expiry and amended payloads."""

from queuety_async.storage.jobs import Admissions, Ending, Start
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Gate, among
from queuety_async.testing.conformance.fixtures import OTHER_WORKER, claim, job, stored, take


class Flow:
    async def test_fair_keys_take_turns_across_claims_and_workers(self, storage: Storage) -> None:
        await storage.enqueue([job(fair_key=key) for key in [*"aaaa", None, None, *"bbc"]])
        await storage.enqueue([job(fair_key="a", priority=1)])
        first = await take(storage, 3)
        rest = await take(storage, worker_id=OTHER_WORKER)
        assert "".join(row.fair_key or "." for row in [*first, *rest]) == "acba.ba.aa"

    async def test_a_fair_line_is_read_from_its_last_key_on(self, storage: Storage) -> None:
        line = [job(stage="parked", gate="g", fair_key=key) for key in [*"aaaabcdd", None]]
        ids = await storage.enqueue(line)
        await storage.write(lambda tx: tx.promote([ids[5]], 5e9))
        gate = Gate("g", last_keys='{"0":"b"}')
        heads = await storage.read(lambda tx: tx.heads_in_turns([gate], {"g": 2}))
        assert sorted(head.id for head in heads) == [ids[n] for n in (0, 1, 5, 6, 7, 8)]
        assert (await storage.read(lambda tx: tx.heads({"g": 1})))[0].fair_key == "d"

    async def test_firsts_gives_each_order_keys_oldest(self, storage: Storage) -> None:
        stages = ["ready", "ordered", "ordered", "unresolved", "ordered"]
        ids = await storage.enqueue(
            [job(stage=stage, order_key=key) for stage, key in zip(stages, "aaabb", strict=True)]
        )
        firsts = await storage.write(lambda tx: tx.firsts(["a", "b", "c"]))
        assert sorted(state.id for state in firsts) == [ids[1], ids[3]]
        places = [("a", ids[4]), ("a", ids[1]), ("b", ids[4]), ("c", ids[4])]
        assert await storage.read(lambda tx: tx.predecessors(places)) == [ids[2], 0, ids[3], 0]

    async def test_an_expired_job_is_reserved_and_never_started(self, storage: Storage) -> None:
        expired, _ = await storage.enqueue([job(expires_in=10), job(expires_in=1000)])
        await storage.advance(11)
        assert (await storage.read(lambda tx: tx.next_due()) or 0) > 0
        assert [row.started for row in await take(storage)] == [False, True]
        answer = await storage.exchange({}, claim(0), Admissions([Start(expired, 3, None)]))
        assert list(answer.started) == []

    async def test_a_restored_job_has_its_keys_but_no_expiry(self, storage: Storage) -> None:
        (job_id,) = await storage.enqueue([job(fair_key="f", order_key="o", expires_in=10)])
        await storage.write(lambda tx: tx.amend([(job_id, "[1]", 5e9)]))
        await storage.write(lambda tx: tx.archive([Ending(job_id, "buried", 1, 3, 0, None, None)]))
        await storage.write(lambda tx: tx.restore([job_id]))
        (state,) = await storage.write(lambda tx: tx.load(among("id", [job_id])))
        assert (state.fair_key, state.order_key, state.expires_at) == ("f", "o", None)
        assert (await stored(storage, job_id)).payload == "[1]"
