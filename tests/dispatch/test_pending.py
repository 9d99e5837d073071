import asyncio
import gc
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import pytest

from queuety_async import InvalidJob, InvalidState, Job, Middleware, Priority, Queuety, current_job
from tests.support.queues import advance, counts


@dataclass
class Note(Job):
    text: str = ""

    async def handle(self):
        return self.text


async def test_a_plain_dispatch_has_the_documented_defaults(app):
    job = await app.get(await app.dispatch("anything"))
    assert (job.queue, job.priority, job.max_attempts) == ("default", Priority.LOW, 3)
    assert (job.status, job.payload, job.attempts, job.meta) == ("pending", {}, 0, {})


async def test_a_pending_job_goes_wherever_a_coroutine_does(app):
    async with asyncio.TaskGroup() as group:
        task = group.create_task(Note.dispatch())
        assert repr(task)
    ids = [
        task.result(),
        await Note.dispatch().id(),
        await asyncio.create_task(Note.dispatch()),
        await asyncio.wait_for(Note.dispatch(), 30),
        await asyncio.shield(Note.dispatch()),
        *await asyncio.gather(Note.dispatch(), Note.dispatch()),
    ]
    assert {type(job_id) for job_id in ids} == {int}
    assert len(set(ids)) == 7


async def test_it_is_stored_once_however_often_it_is_awaited(app):
    pending = Note.dispatch()

    async def again():
        return await pending

    ids = await asyncio.gather(again(), pending, again())
    assert {*ids, await pending.id()} == {ids[0]}
    assert await counts(app) == {"pending": 1}
    with pytest.raises(InvalidState, match="too late"):
        pending.delay(1)


async def test_the_payload_is_taken_at_the_call(app):
    payload = {"items": [1]}
    pending = app.dispatch("anything", payload)
    payload["items"].append(2)
    assert (await app.get(await pending)).payload == {"items": [1]}


def test_one_that_is_dropped_warns():
    with pytest.warns(RuntimeWarning, match="Note' was never awaited"):
        Note.dispatch().on_queue("mail")
        gc.collect()


async def test_higher_priorities_start_first_and_then_older_jobs(app):
    started = []
    app.register("note", lambda payload: started.append(payload["n"]))
    for n, priority in enumerate([0, "High", Priority.URGENT, 0, 2, Priority.NORMAL]):
        await app.dispatch("note", {"n": n}).with_priority(priority)
    await app.flush(concurrency=1)
    assert started == [2, 1, 4, 5, 0, 3]


async def test_a_delayed_job_is_not_started_early(app):
    in_an_hour = datetime.now(timezone(timedelta(hours=-7))) + timedelta(hours=1)
    timed = await Note.dispatch().at(in_an_hour)
    await Note.dispatch().delay(timedelta(hours=1))
    await Note.dispatch().at(datetime(2001, 1, 1, tzinfo=UTC))
    assert (await app.get(timed)).available_at == in_an_hour
    await advance(app, 3400)
    assert await app.flush() == 1
    await advance(app, 200)
    assert await app.flush() == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("option", "argument", "advice"),
    [
        ("on_queue", "", "non-empty string"),
        ("on_queue", "a,b", "comma"),
        ("on_queue", "a\0", "control character"),
        ("on_queue", "q" * 201, "longer than 200"),
        ("with_priority", 4, "0 to 3"),
        ("delay", -1, "between 0 seconds and 100 years"),
        ("delay", float("nan"), "between 0 seconds and 100 years"),
        ("delay", "5m", "seconds or a timedelta"),
        ("at", datetime(2030, 1, 1), "must have a time zone"),
        ("at", 1_900_000_000, "must be a datetime"),
        ("max_attempts", 0, "whole number from 1"),
        ("timeout", 0, "more than 0"),
        ("using", None, "needs a connection"),
    ],
)
def test_a_bad_option_is_refused_at_once(option, argument, advice):
    with pytest.raises(InvalidJob, match=advice):
        getattr(Note.dispatch(), option)(argument)


async def test_a_conditional_dispatch_chains_options_and_gives_none_when_it_sends_nothing(app):
    assert await Note.dispatch_if(False, "a").on_queue("q").delay(5).unique() is None
    assert await Note.dispatch_unless(True, "a").max_attempts(1) is None
    assert await counts(app) == {}
    ids = [await Note.dispatch_if(True, "a").on_queue("q"), await Note.dispatch_unless([], "b")]
    assert [(await app.get(job_id)).queue for job_id in ids] == ["q", "default"]


async def test_jobs_inherit_the_meta_of_the_job_that_dispatched_them(app):
    @app.handler("parent")
    async def parent(payload):
        return await Note.dispatch().with_meta(step="two")

    parent_id = await app.dispatch("parent").with_meta(tenant="acme").with_meta(step="one")
    await app.flush()
    child = await app.get(await app.result(parent_id))
    assert (child.meta, child.parent_id) == ({"tenant": "acme", "step": "two"}, parent_id)
    with pytest.raises(InvalidJob, match="meta 'tenant' must be a printable string"):
        Note.dispatch().with_meta(tenant="\0")


async def test_a_class_dispatches_to_the_running_job_s_app_or_else_the_only_open_one():
    with pytest.raises(InvalidState, match=r"no app is open.*async with app"):
        await Note.dispatch()
    async with Queuety("sqlite:///:memory:") as first, Queuety("sqlite:///:memory:") as second:
        with pytest.raises(InvalidState, match=r"several apps.*app\.dispatch"):
            await Note.dispatch()
        second.register("parent", lambda payload: Note.dispatch().blocking())
        await second.dispatch("parent")
        await second.flush()
        assert (await counts(first), await counts(second)) == ({}, {"completed": 2})


async def test_dispatch_sync_needs_no_database_and_passes_no_middleware():
    class Forbidding(Middleware):
        async def handle(self, job, call_next):
            raise AssertionError

    app = Queuety(middleware=[Forbidding()])

    @app.handler("divide")
    def divide(payload):
        current_job().progress(1).blocking()
        return 6 // payload["by"]

    assert await app.dispatch_sync(Note("here")) == "here"
    assert await app.dispatch_sync("divide", {"by": 2}) == 3
    with pytest.raises(ZeroDivisionError):
        await app.dispatch_sync("divide", {"by": 0})
    with pytest.raises(InvalidJob, match="no handler called 'absent'"):
        await app.dispatch_sync("absent")
