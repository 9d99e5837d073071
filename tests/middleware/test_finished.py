"""One outcome for storage, logs, metrics and middleware."""

import asyncio

import pytest

from queuety_async import Bury, Middleware, Snooze


class Recording(Middleware):
    def __init__(self):
        self.seen = []

    async def finished(self, job, outcome):
        self.seen.append((outcome.kind, type(outcome.error).__name__))


async def raising(error):
    raise error


async def in_a_group(*errors):
    async with asyncio.TaskGroup() as group:
        for error in errors:
            group.create_task(raising(error))


@pytest.mark.parametrize(
    ("behave", "seen", "metric"),
    [
        (lambda: asyncio.sleep(0), ("completed", "NoneType"), "completed"),
        (lambda: raising(KeyError()), ("retried", "KeyError"), "retried"),
        (lambda: raising(Bury()), ("buried", "Bury"), "buried"),
        (lambda: asyncio.sleep(60), ("retried", "JobTimeout"), "retried"),
        (lambda: in_a_group(Snooze(60)), ("snoozed", "NoneType"), "deferred"),
    ],
)
async def test_finished_is_called_once_with_the_outcome(database, behave, seen, metric):
    app = database.app(middleware=[recording := Recording()])

    @app.handler("job", timeout=0.2)
    async def job(payload):
        await behave()

    async with app:
        await app.dispatch("job")
        await app.flush()
        assert recording.seen == [seen]
        assert (await app.metrics()).total.outcomes == {metric: 1}


async def test_an_error_in_finished_changes_nothing(database, caplog):
    class Careless(Middleware):
        def finished(self, job, outcome):
            raise KeyError

    async with database.app(middleware=[Careless()]) as app:
        app.register("job", lambda payload: "done")
        job_id = await app.dispatch("job")
        await app.flush()
        assert await app.result(job_id) == "done"
    assert "Careless.finished raised" in caplog.text


async def test_an_error_from_a_task_group_is_named_by_its_cause(app, caplog):
    @app.handler("job")
    async def job(payload):
        await in_a_group(ConnectionError("hung up"), ValueError("no good"))

    job_id = await app.dispatch("job")
    await app.flush()
    (error,) = (await app.get(job_id)).errors
    assert (error.type, error.message) == (
        "ConnectionError",
        "hung up (and 1 more: ValueError: no good)",
    )
    assert "ConnectionError: hung up" in caplog.text
