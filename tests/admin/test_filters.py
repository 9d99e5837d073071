"""One filter lists, counts, retries, cancels and deletes the same jobs."""

import pytest

from queuety_async import ConfigurationError
from queuety_async.admin import bulk, scans
from tests.dashboard.visiting import Doomed, Double
from tests.support.latches import Latch, fail, noop
from tests.support.queues import counts
from tests.workflows.scripts import flushed, ran, say, unserved

FILTERS = [
    ({"queue": "mail"}, [4, 1]),
    ({"handler": " doomed "}, [2, 1]),
    ({"meta": {"tenant": "acme"}}, [5, 2]),
    ({"search": "DECLINED"}, [2]),
    ({"search": "1042"}, [4, 1]),
    ({"search": "100%_é"}, [5]),
    ({"search": '"number": 1042'}, [4]),
    ({"search": "no good"}, [3]),
    ({"error": "Bury: order # is lost"}, [1]),
    ({"status": "buried", "before": 3, "after": 1}, [2]),
    ({"status": "pending", "queue": "mail"}, [4]),
    ({"queue": "nowhere"}, []),
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(bulk, "_BATCH", 2)


async def fill(app):
    """Jobs 1 to 3 are buried, and 4 and 5 pending."""
    app.register("bad", fail, max_attempts=1)
    await Doomed.dispatch("order 1042 is lost").on_queue("mail")
    await Doomed.dispatch().with_meta(tenant="acme")
    await app.dispatch("bad")
    await app.flush()
    await Double.dispatch(1042).on_queue("mail")
    await app.dispatch("later", {"note": "100%_é"}).with_meta(tenant="acme")


async def ids_of(app, **wanted):
    return [job.id for job in await app.jobs(**wanted)]


@pytest.mark.parametrize(("wanted", "ids"), FILTERS, ids=str)
async def test_a_filter_lists_counts_cancels_and_deletes_alike(app, wanted, ids):
    await fill(app)
    assert (await ids_of(app, **wanted), await app.count(**wanted)) == (ids, len(ids))
    if "status" not in wanted:
        assert await app.cancel_all(**wanted) == len(pending := [id for id in ids if id > 3])
        assert await ids_of(app, status="cancelled") == pending
    assert await app.delete_all(**wanted) == len(ids)
    assert await ids_of(app) == [id for id in (5, 4, 3, 2, 1) if id not in ids]


async def test_a_filter_retries_only_its_buried_jobs(app):
    await fill(app)
    assert await app.retry_buried(search="1042") == 1
    assert await app.retry_buried(status="pending") == 0
    assert await ids_of(app, status="buried") == [3, 2]


async def test_buried_jobs_are_grouped_by_handler_and_error(app):
    await app.batch(
        [Doomed(f"no reply from u{n}@example.com in {n} s") for n in range(3)] + [Doomed()]
    )
    await app.flush()
    groups = [(group.error, group.count, group.newest_id) for group in await app.buried_groups()]
    assert groups == [("Bury: no reply from # in # s", 3, 3), ("Bury: the card was declined", 1, 4)]


async def test_status_codes_are_grouped_apart(app):
    await app.batch(Doomed(f"HTTP {code} for order 123") for code in (402, 402, 503))
    await app.flush()
    errors = [group.error for group in await app.buried_groups()]
    assert errors == ["Bury: HTTP 402 for order #", "Bury: HTTP 503 for order #"]


async def test_a_child_that_came_back_with_its_workflow_is_not_retried_again(app, monkeypatch):
    async def script(flow):
        await flow.run(Doomed())

    async def commit_and_flush(*arguments):
        answer = await commit(*arguments)
        await app.flush()
        return answer

    await flushed(app, script)
    commit = bulk.commit_fully
    monkeypatch.setattr(bulk, "_BATCH", 1)
    monkeypatch.setattr(bulk, "commit_fully", commit_and_flush)
    assert await app.retry_buried() == 2
    assert (await app.get(2)).attempts == 2


async def test_the_jobs_that_a_limit_holds_are_cancelled_with_progress(app):
    app.register("call", noop, rate_limit=(1, 3600, "api"))
    await app.batch([{"handler": "call"}] * 6)
    await app.flush()
    await Double.dispatch(1)
    told, name = [], (await app.limits())[0].name
    assert await app.cancel_all(on_progress=lambda *done: told.append(done), limit_name=name) == 5
    assert told == [(2, 5), (4, 5), (5, 5)]
    assert await counts(app) == {"completed": 1, "cancelled": 5, "pending": 1}


async def test_running_jobs_are_cancelled_but_not_deleted(app):
    latch = Latch(app)
    await app.dispatch("latch")
    async with app.worker():
        await latch.runs(1)
        assert await app.delete_all(handler="latch") == 0
        assert await app.cancel_all(handler="latch") == 1
        await latch.runs()


async def test_a_workflow_does_not_act_on_children_that_are_cancelled_with_it(app):
    async def script(flow):
        try:
            await flow.run_all([unserved("child") for _ in range(3)])
        finally:
            await flow.step(say, "reacted")

    ran.clear()
    await flushed(app, script)
    assert await app.count(parent=1) == 3
    assert await app.cancel_all(queue="default") == 4
    assert (await app.flush(), ran) == (0, [])


async def test_a_search_that_runs_out_of_time_says_where_to_go_on(app, monkeypatch):
    monkeypatch.setattr(scans, "_FIRST_WINDOW", 3)
    await app.batch(Double(n) for n in (777, *range(9)))
    found = await app.jobs(search="777", within=1e-9)
    assert (found, found.stopped_at) == ([], 8)
    assert await ids_of(app, search="777", before=found.stopped_at) == [1]


async def test_a_filter_that_is_empty_or_unclear_is_refused(app):
    await app.batch([{"handler": "mail.Send"}, {"handler": "sms.Send"}])
    for call in (app.cancel_all, app.delete_all):
        for empty in ({}, {"queue": None}, {"meta": {}}):
            with pytest.raises(ConfigurationError, match="needs a filter"):
                await call(**empty)
        with pytest.raises(ConfigurationError, match="search must be"):
            await call(search=" ")
        with pytest.raises(ConfigurationError, match=r"could be mail\.Send or sms\.Send"):
            await call(handler="Send")
        with pytest.raises(TypeError, match="no filter 'que'"):
            await call(que="default")
    assert await counts(app) == {"pending": 2}


async def test_a_list_leaves_out_what_has_ended_since_an_earlier_one(app):
    await fill(app)
    read_at = (await app.jobs()).read_at
    await app.cancel(4)
    assert await ids_of(app, ended_before=read_at) == [5, 3, 2, 1]
