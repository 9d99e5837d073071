import asyncio
import sys
from dataclasses import dataclass

import pytest

from queuety_async import InvalidJob, Job, JobNotFound, Priority
from queuety_async.inserts.enqueue import CHUNK_JOBS
from tests.support.queues import counts


@dataclass
class Row(Job):
    n: int

    priority = Priority.HIGH
    tries = 6

    async def handle(self): ...


def rows(count, last):
    yield from ({"handler": "row", "payload": {"n": n}} for n in range(count))
    yield last()


async def test_a_batch_mixes_all_kinds_of_item_and_applies_their_settings(app):
    app.register("resize", lambda payload: None, queue="media", max_attempts=5)
    ids = await app.batch(
        [
            Row(0),
            Row.dispatch(1).on_queue("own"),
            {"handler": "resize"},
            {"handler": "resize", "queue": "own", "priority": 3, "delay": 900, "max_attempts": 1},
            {"handler": f"{__name__}.Row", "payload": {"n": 2}},
        ]
    )
    jobs = [await app.get(job_id) for job_id in ids]
    assert [(job.payload, job.queue, job.priority, job.max_attempts) for job in jobs] == [
        ({"n": 0}, "default", 2, 6),
        ({"n": 1}, "own", 2, 6),
        ({}, "media", 0, 5),
        ({}, "own", 3, 1),
        ({"n": 2}, "default", 2, 6),
    ]
    assert await app.flush() == 4


async def test_an_empty_batch_is_no_error(app):
    assert await app.batch([]) == []


@pytest.mark.parametrize(
    ("item", "advice"),
    [
        ({"payload": {}}, "'handler' is missing"),
        ({"handler": "a", "paylod": {}}, "did you mean 'payload'"),
        ({"handler": "a", "payload": {"x": {1}}}, "payload.x"),
        ({"handler": "a", "delay": -1}, "delay"),
        (Row, "expected a Job"),
        (Row("one"), r"Row\.n"),
    ],
)
async def test_a_bad_item_is_named_and_nothing_is_stored(app, item, advice):
    with pytest.raises(InvalidJob, match=f"item 1: .*{advice}"):
        await app.batch([Row(0), item, Row(2)])
    assert await counts(app) == {}


async def test_a_streamed_batch_of_several_statements_keeps_its_order(app, database):
    ids = await app.batch(rows(2 * CHUNK_JOBS, lambda: Row(2 * CHUNK_JOBS)))
    stored = dict(await database.sql("select id, payload from {jobs}"))
    assert [stored[job_id] for job_id in ids] == [f'{{"n":{n}}}' for n in range(2 * CHUNK_JOBS + 1)]
    assert ids == sorted(ids)


@pytest.mark.parametrize(
    ("last", "error"),
    [
        (lambda: {}, InvalidJob),
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: Row.dispatch(0).after(10**9), JobNotFound),
    ],
)
async def test_a_streamed_batch_that_fails_at_its_end_stores_nothing(app, last, error):
    with pytest.raises(error):
        await app.batch(rows(CHUNK_JOBS + 1, last))
    assert await counts(app) == {}


async def test_a_streamed_batch_is_never_in_memory_as_a_whole(app):
    blocks = []

    def items():
        for n in range(4 * CHUNK_JOBS + 1):
            if n in (2 * CHUNK_JOBS, 4 * CHUNK_JOBS):
                blocks.append(sys.getallocatedblocks())
            yield Row(n)

    assert len(await app.batch(items())) == 4 * CHUNK_JOBS + 1
    assert blocks[1] - blocks[0] < CHUNK_JOBS


async def test_concurrent_dispatches_share_commits_and_each_gets_its_own_id(app, monkeypatch):
    storage, commits = app._runtime.database.storage, []
    enqueue = storage.enqueue
    monkeypatch.setattr(storage, "enqueue", lambda jobs: commits.append(jobs) or enqueue(jobs))
    ids = await asyncio.gather(*(Row.dispatch(n) for n in range(200)))
    assert len(commits) <= 2
    stored = {job.id: job.payload["n"] for job in await app.jobs(limit=200)}
    assert [stored[job_id] for job_id in ids] == list(range(200))


async def test_one_bad_dispatch_does_not_fail_those_that_share_its_commit(app):
    parent = await Row.dispatch(0)
    dispatches = [Row.dispatch(n).after(10**9 if n == 3 else parent) for n in range(8)]
    answers = await asyncio.gather(*dispatches, return_exceptions=True)
    assert isinstance(answers.pop(3), JobNotFound)
    assert [(await app.get(job_id)).payload["n"] for job_id in answers] == [0, 1, 2, 4, 5, 6, 7]
    assert await counts(app) == {"pending": 8}


@pytest.mark.parametrize("turns", range(4))
async def test_nor_does_a_cancelled_one(app, turns):
    tasks = [asyncio.create_task(Row.dispatch(n)) for n in range(4)]
    for _ in range(turns):
        await asyncio.sleep(0)
    tasks[0].cancel()
    ids = await asyncio.gather(*tasks[1:])
    assert [(await app.get(job_id)).payload["n"] for job_id in ids] == [1, 2, 3]


async def test_closing_the_app_waits_for_dispatches_under_way(database):
    async with database.app() as app:
        task = asyncio.create_task(Row.dispatch(0))
        await asyncio.sleep(0)
    async with app:
        assert (await app.get(await task)).status == "pending"
