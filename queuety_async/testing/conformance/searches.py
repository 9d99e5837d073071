"""Searching and counting, and the figures that operators see."""

from queuety_async.storage.jobs import Ending, JobQuery
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Failure, OrderKey
from queuety_async.testing.conformance.fixtures import job


class Searches:
    async def test_a_search_is_literal_in_any_case_and_counts_agree(self, storage: Storage) -> None:
        texts = ['"Zoë [a*] 50%"', '"zoe a 50"', '"x"', '"x"']
        ids = await storage.enqueue([job(payload=text) for text in texts])
        await storage.write(lambda tx: tx.archive([Ending(ids[2], "buried", 2, 2, 0, None, None)]))
        errors = [Failure(ids[2], n, n, n, "Error", word, "") for n, word in enumerate("AB")]
        await storage.write(lambda tx: tx.put(errors))

        async def found(text: str, after: int | None = None) -> list[int]:
            query = JobQuery(9, search=text, after=after)
            jobs = await storage.read(lambda tx: tx.jobs(query))
            assert await storage.read(lambda tx: tx.count(query)) == len(jobs)
            return [stored.id for stored in jobs]

        assert await found("ZOË [A*] 50%") == await found("*]") == ids[:1]
        assert await found("zo", after=ids[0]) == ids[1:2]
        assert (await found("error: b"), await found("error: a")) == (ids[2:3], [])

    async def test_the_earliest_due_job_is_sure_at_one_that_never_waited(
        self, storage: Storage
    ) -> None:
        await storage.enqueue([job(queue="q", at=4e9), job(queue="q", at=5), job(queue="r", at=9)])
        first, _, none = await storage.read(lambda tx: tx.earliest_due(["q", "r", "s"], 1))
        assert (first, none) == ((4e9, False), (float("inf"), True))
        assert await storage.read(lambda tx: tx.earliest_due(["q"], 2)) == [(5, True)]

    async def test_blocked_order_keys_and_the_largest_fair_keys(self, storage: Storage) -> None:
        jobs = [job(queue="q", stage="ordered", order_key="k", fair_key=key) for key in "aabbb"]
        head, *_ = await storage.enqueue(jobs)
        await storage.write(lambda tx: tx.archive([Ending(head, "buried", 1, 1, 0, None, None)]))
        assert await storage.read(lambda tx: tx.blocked_keys(5, 3)) == []
        await storage.write(lambda tx: tx.put([OrderKey("k", head)]))
        assert await storage.read(lambda tx: tx.blocked_keys(5, 3)) == [("k", head, 3)]
        assert await storage.read(lambda tx: tx.fair_keys(5, 9)) == [("q", "b", 3), ("q", "a", 1)]
