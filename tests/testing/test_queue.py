from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import ANY

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from queuety_async import InvalidJob, InvalidState, Job, Queuety, current_job
from tests.support.queues import counts

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@dataclass
class Remind(Job):
    to: str
    at: datetime = NOON
    tags: set[int] = field(default_factory=set)

    async def handle(self):
        if self.to == "nobody":
            raise LookupError(self.to)
        return current_job().state


async def test_each_test_gets_an_empty_queue_and_the_real_one_is_untouched(app):
    real = await Remind.dispatch("real")
    for _ in range(2):
        async with app.testing() as queue:
            queue.assert_nothing_dispatched()
            await Remind.dispatch("fake")
            assert await queue.flush() == 1
    await Remind.dispatch("real")
    assert await counts(app) == {"pending": 2}
    assert (await app.get(real)).payload["to"] == "real"


async def test_it_needs_no_url_and_gives_its_state_in_place_of_the_resources():
    @asynccontextmanager
    async def resources():
        raise AssertionError
        yield

    app = Queuety(resources=resources, auto_migrate=False)
    async with app.testing(state="fake") as queue:
        job_id = await Remind.dispatch("ada")
        await queue.flush()
        assert await app.result(job_id) == await app.dispatch_sync(Remind("ada")) == "fake"
        with pytest.raises(InvalidState, match="already"):
            await app.testing().__aenter__()
    assert app.settings.database_url is None


async def test_flush_raises_a_handler_s_error_and_advance_brings_its_retry():
    async with Queuety().testing() as queue:
        await Remind.dispatch("nobody").delay(timedelta(days=30))
        assert await queue.flush() == 0
        await queue.advance(timedelta(days=30))
        with pytest.raises(LookupError, match="nobody"):
            await queue.flush()
        assert await queue.flush() == 0
        await queue.advance(60)
        assert await queue.flush(raise_errors=False) == 1


async def test_flush_raises_the_error_of_a_failed_hook_too():
    class Careless(Remind):
        tries = 1

        async def failed(self, exception):
            raise NameError("a typo in the hook")

    async with Queuety().testing() as queue:
        await Careless.dispatch("nobody")
        with pytest.raises(LookupError) as raised:
            await queue.flush()
    assert "a typo in the hook" in "".join(raised.value.__notes__)


async def test_advancing_brings_a_schedule_s_ticks():
    app = Queuety()
    app.schedule(Remind("ada"), every=3600)
    async with app.testing() as queue:
        await queue.advance(3600)
        await queue.flush()
        queue.assert_dispatched(Remind, times=1)


async def test_assert_dispatched_matches_by_class_instance_or_name():
    app = Queuety()
    async with app.testing() as queue:
        await app.batch([Remind("ada", tags={0, 8}), Remind("grace")])
        await app.dispatch("ping", {"host": "a", "port": 1})
        queue.assert_dispatched(Remind, times=2, to=ANY)
        queue.assert_dispatched(Remind, times=0, to="alan")
        queue.assert_dispatched(Remind, tags={8, 0})
        queue.assert_dispatched(Remind, at=NOON.astimezone(timezone(timedelta(hours=2))))
        queue.assert_dispatched(Remind, at="2030-01-01T12:00:00Z")
        queue.assert_dispatched(Remind("grace"), times=1)
        queue.assert_dispatched("ping", host="a")
        with pytest.raises(InvalidJob, match="did you mean 'tags'"):
            queue.assert_dispatched(Remind, times=0, tag=1)


async def test_a_failed_assertion_shows_what_was_dispatched_instead():
    async with Queuety().testing() as queue:
        with pytest.raises(AssertionError, match="Nothing was dispatched"):
            queue.assert_dispatched(Remind)
        await Remind.dispatch("ada")
        for assertion in (
            lambda: queue.assert_dispatched(Remind, to="grace"),
            lambda: queue.assert_dispatched(Remind("grace")),
            lambda: queue.assert_dispatched(Remind, times=2),
            lambda: queue.assert_dispatched(Remind, times=0),
            lambda: queue.assert_dispatched("ping"),
            queue.assert_nothing_dispatched,
        ):
            with pytest.raises(AssertionError, match=r"dispatched:\n .*Remind\(to='ada'"):
                assertion()


async def test_a_job_that_a_handler_s_transaction_rolled_back_was_not_dispatched():
    app = Queuety()

    @app.handler("order")
    async def order(payload):
        async with current_job().transaction():
            await Remind.dispatch(payload["to"])
            assert payload["to"] == "kept"

    async with app.testing() as queue:
        await app.dispatch("order", {"to": "undone"})
        await queue.flush(raise_errors=False)
        queue.assert_dispatched(Remind, times=0)
        await app.dispatch("order", {"to": "kept"})
        await queue.flush()
        queue.assert_dispatched(Remind("kept"), times=1)


async def test_using_the_application_s_connection_stores_the_job_at_once(app, database):
    connection = await database.connect()
    try:
        async with app.testing() as queue:
            await Remind.dispatch("ada").using(connection)
            queue.assert_dispatched(Remind)
            assert await queue.flush() == 1
    finally:
        await connection.close()
    assert await counts(app) == {}


async def test_a_sync_test_client_can_dispatch_and_its_lifespan_starts_no_worker():
    app = Queuety()
    api = FastAPI(lifespan=app.lifespan())

    @api.post("/")
    async def submit():
        return await Remind.dispatch("ada")

    @api.put("/")
    def submit_from_a_thread():
        return Remind.dispatch("ada").blocking()

    # Each request blocks this test's event loop until it is answered.
    async with app.testing() as queue:
        with TestClient(api) as client:
            client.post("/")
            client.put("/")
            assert await app.workers() == []
        TestClient(api).post("/")
        queue.assert_dispatched(Remind, times=3)
        assert await queue.flush() == 3
