from dataclasses import dataclass

import pytest

from queuety_async import FailureHandler, InvalidState, Job, JobNotFound, current_job
from queuety_async.transitions import dependencies
from tests.support.latches import Latch, explained, fail, noop
from tests.support.queues import advance, counts, eventually

calls = []


@dataclass
class Link(Job):
    name: str
    tries = 1

    async def handle(self):
        calls.append(self.name)
        if self.name == "bad" and current_job().attempt == 1:
            raise KeyError("broken link")


class Bare(FailureHandler):
    async def handle(self):
        calls.append(())


class WithJob(FailureHandler):
    def handle(self, job):
        calls.append((job.payload["name"],))


class WithError(FailureHandler):
    async def handle(self, job, exception):
        calls.append((job.payload["name"], type(exception)))


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


@pytest.fixture
def short_transactions(monkeypatch):
    monkeypatch.setattr(dependencies, "_LINKS_AT_ONCE", 6)
    monkeypatch.setattr(dependencies, "_JOBS_AT_ONCE", 3)


async def test_a_job_waits_for_all_its_parents(app):
    latch = Latch(app)
    a, b = await app.batch([{"handler": "latch"}] * 2)
    async with app.worker():
        await latch.runs(a, b)
        child = await app.dispatch("latch").after(a, b, a)
        await explained(app, child, f"job {a} (and for 1 more), which is processing")
        assert (await app.dependencies(a)).dependants == [child]
        latch.release(a)
        await explained(app, child, f"job {b}, which is processing")
        assert (await app.dependencies(child)).waits_for == [b]
        assert latch.started == [a, b]
        latch.open()
        await app.result(child)


async def test_a_delayed_dependant_waits_for_both_and_purging_spares_its_parent(app):
    parent = await app.dispatch(Link("parent"))
    await app.dispatch(Link("child")).after(parent).delay(1000)
    assert await app.flush() == 1
    assert await app.purge(0) == 0
    await advance(app, 1001)
    assert await app.flush() == 1
    assert await app.purge(0) == 2


async def test_an_unknown_deleted_or_purged_parent_is_refused_and_nothing_is_stored(app):
    deleted, purged = await app.batch([Link("a"), Link("b")])
    await app.flush()
    await app.delete(deleted)
    await app.purge(0)
    for parent in (deleted, purged, 999, 0):
        with pytest.raises(JobNotFound, match=f"no job {parent}"):
            await app.batch([Link("c"), app.dispatch(Link("d")).after(parent)])
    assert await counts(app) == {}


async def test_dependants_from_before_and_after_a_burial_run_once_it_is_retried(app):
    parent = await app.dispatch(Link("bad"))
    before = await app.dispatch(Link("before")).after(parent)
    await app.flush()
    after = await app.dispatch(Link("after")).after(parent)
    assert await app.flush() == 0
    for job_id in (before, after):
        assert "which is buried and must be retried first" in await app.explain(job_id)
    await app.retry(parent)
    assert await app.flush() == 3


@pytest.mark.parametrize("seen_by_a_worker", [False, True])
@pytest.mark.parametrize(("action", "fate"), [("cancel", "cancelled"), ("delete", "deleted")])
async def test_cancelling_or_deleting_cancels_all_that_waits(app, action, fate, seen_by_a_worker):
    parent = await app.dispatch(Link("parent")).delay(1000)
    child = await app.dispatch(Link("child")).after(parent)
    grandchild = await app.dispatch(Link("grandchild")).after(child)
    if seen_by_a_worker:
        await app.flush()
    await getattr(app, action)(parent)
    assert f"job {parent}, which it waited for, was {fate}" in await app.explain(child)
    assert (await app.get(grandchild)).status == "cancelled"


async def test_a_dependant_of_a_job_that_is_already_cancelled_is_cancelled(app):
    parent = await app.dispatch(Link("parent"))
    await app.cancel(parent)
    child = await app.dispatch(Link("child")).after(parent)
    assert "so it will be cancelled too" in await app.explain(child)
    assert await app.flush() == 0
    assert await counts(app) == {"cancelled": 2}


async def test_deleting_a_buried_parent_cancels_and_deleting_a_completed_one_does_not(app):
    buried, completed = await app.batch([Link("bad"), Link("good")])
    await app.flush()
    lost = await app.dispatch(Link("lost")).after(buried)
    await app.dispatch(Link("kept")).after(completed)
    await app.delete(buried)
    await app.delete(completed)
    await app.flush()
    assert (await app.get(lost)).status == "cancelled"
    assert calls == ["bad", "good", "kept"]


async def test_a_cancelled_dependant_is_retried_after_its_parent_and_still_waits_for_it(app):
    parent = await app.dispatch(Link("parent"))
    child = await app.dispatch(Link("child")).after(parent).with_priority("urgent")
    await app.cancel(parent)
    with pytest.raises(InvalidState, match="retry that one first"):
        await app.retry(child)
    await app.retry(parent)
    await app.retry(child)
    await app.flush()
    assert calls == ["parent", "child"]


async def test_a_cancelled_dependant_keeps_its_parent_from_no_purge_that_takes_itself(app):
    parent = await app.dispatch(Link("parent"))
    await app.cancel(await app.dispatch(Link("child")).after(parent))
    await app.flush()
    await app.cancel(await app.dispatch(Link("late")).after(parent))
    assert await app.purge(0) == 3


async def test_a_chain_runs_in_order_on_its_queue(app):
    first = await Link.with_chain([Link(name) for name in "abc"]).on_queue("pipeline").dispatch()
    assert (await app.get(first)).payload == {"name": "a"}
    assert await counts(app, "pipeline") == {"pending": 3}
    await app.flush()
    assert calls == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("catch", "call"), [(Bare, ()), (WithJob, ("bad",)), (WithError, ("bad", KeyError))]
)
async def test_a_buried_link_calls_catch_and_holds_the_rest(app, catch, call):
    await app.chain([Link("a"), Link("bad"), Link("c")]).catch(catch).dispatch()
    await app.flush()
    assert calls == ["a", "bad", call]
    assert await app.retry_buried() == 1
    await app.flush()
    assert calls[3:] == ["bad", "c"]


async def test_a_link_that_will_be_retried_calls_no_catch(app):
    app.register("job", fail)
    await app.chain([{"handler": "job"}]).catch(Bare).dispatch()
    await app.flush()
    assert calls == []


async def test_a_cancellation_longer_than_one_transaction_has_ended_when_cancel_returns(
    app, short_transactions
):
    first = await app.chain([Link(str(n)) for n in range(20)]).dispatch()
    await app.batch([app.dispatch(Link("leaf")).after(first) for _ in range(20)])
    await app.cancel(first)
    assert await counts(app) == {"cancelled": 40}


async def test_workers_see_cascades_longer_than_one_transaction_to_their_ends(
    database, short_transactions
):
    async with database.app(poll_interval=600) as app:
        app.register("job", noop)
        done, dropped = await app.batch([{"handler": "job"}] * 2)
        await app.cancel(dropped)
        await app.batch([app.dispatch("job").after(done) for _ in range(20)])
        await app.chain([app.dispatch("job").after(dropped), *[{"handler": "job"}] * 19]).dispatch()

        async def ended():
            return await counts(app) == {"completed": 21, "cancelled": 21}

        async with app.worker():
            await eventually(ended)
