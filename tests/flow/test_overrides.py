"""Changing limits at run time."""

from datetime import UTC, datetime

import pytest

from queuety_async import ConfigurationError, Snooze, current_job
from queuety_async.admin import limits
from tests.support.latches import Latch, explained, noop
from tests.support.queues import advance, counts


def seconds_until(moment):
    return (moment - datetime.now(UTC)).total_seconds()


async def test_an_override_binds_a_running_worker_at_once_either_way(app, database):
    latch = Latch(app, concurrency_limit=2)
    ids = await app.batch([{"handler": "latch"}] * 12)
    async with app.worker(), database.app() as operator:
        await latch.runs(*ids[:2])
        await operator.set_limit("group:latch", 5)
        await latch.runs(*ids[:5])
        await operator.set_limit("group:latch", 1)
        latch.release(*ids[:5])
        await latch.runs(ids[5])
        await explained(app, ids[6], "1 of 1 in use, as an operator has set it")
        (limit,) = await operator.limits()
        assert (limit.name, limit.capacity, limit.overridden) == ("group:latch", 1, True)
        await operator.set_limit("group:latch", None)
        await latch.runs(*ids[5:7])
        latch.open()


@pytest.mark.parametrize("name", ["group:g", " Rate:60.0:k ", "rate:2592000:k"])
async def test_zero_holds_everything_across_restarts_though_it_was_set_before_any_use(app, name):
    app.register("job", noop, concurrency_group="g")
    await app.set_limit(name, 0)
    await app.flush()
    await app.dispatch("job").rate_limit(5, 2592000 if "25" in name else 60, "k")
    assert await app.flush() == 0
    assert [(limit.capacity, limit.held_jobs) for limit in await app.limits()] == [(0, 1)]
    await app.set_limit(name, None)
    assert await app.flush() == 1


async def test_a_raised_rate_frees_a_long_line(app):
    app.register("job", noop, rate_limit=(1, 600))
    await app.batch([{"handler": "job"}] * 700)
    assert await app.flush() == 1
    await app.set_limit("rate:600:job", 650)
    assert await app.flush() == 649


async def test_a_snooze_shows_its_end_and_can_be_lifted(app):
    @app.handler("call", rate_limit=(100, 1, "acme"))
    async def call(payload):
        if payload and not current_job().snoozes:
            raise Snooze(payload["for"], key="acme")

    ids = await app.batch(app.dispatch("call", {"for": seconds}) for seconds in (600, 86400))
    await app.flush()
    ids.append(await app.dispatch("call"))
    assert await app.flush() == 0
    snooze = (await app.limits())[0]
    assert (snooze.name, snooze.held_jobs) == ("snooze:acme", 3)
    assert seconds_until(snooze.frees_at) == pytest.approx(86400, abs=60)
    assert "which ends at" in await app.explain(ids[0])
    await app.release_limit(snooze.name)
    await app.flush()
    assert await counts(app) == {"completed": 3}


async def test_a_job_that_snoozes_its_key_alone_runs_again(app):
    @app.handler("call", rate_limit=(100, 1, "acme"))
    async def call(payload):
        if not current_job().snoozes:
            raise Snooze(600, key="acme")

    await app.dispatch("call")
    assert [await app.flush() for _ in range(2)] == [1, 0]
    await advance(app, 601)
    assert await app.flush() == 1


async def test_a_rate_shows_when_it_next_frees_and_can_be_released(app, monkeypatch):
    monkeypatch.setattr(limits, "_CHARGES_AT_ONCE", 1)
    app.register("job", noop, rate_limit=(3, 1000))
    for _ in range(4):
        await app.dispatch("job")
        await app.flush()
        await advance(app, 200)
    await advance(app, 201)
    (limit,) = await app.limits()
    assert limit.used == 2 and seconds_until(limit.frees_at) == pytest.approx(1200, abs=60)
    await app.batch([{"handler": "job"}] * 5)
    await app.release_limit(limit.name)
    assert await app.flush() == 3


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda app: app.set_limit("ffmpeg", 1), "group:NAME"),
        (lambda app: app.set_limit("rate:provider", 1), "rate:SECONDS:KEY"),
        (lambda app: app.set_limit("group:g", -1), "from 0"),
        (lambda app: app.set_limit("snooze:k", 5), "release it"),
        (lambda app: app.release_limit("group:g"), "counts running jobs"),
    ],
)
async def test_a_change_that_has_no_meaning_is_refused(app, call, reason):
    with pytest.raises(ConfigurationError, match=reason):
        await call(app)
