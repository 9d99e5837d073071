import logging
import signal
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from queuety_async import ConfigurationError, Queuety
from tests.support.queues import eventually
from tests.support.servers import serving, terminate

EMBEDDING = Path(__file__).with_name("embedding.py")


@pytest.mark.parametrize("server", ["uvicorn", "aiohttp"])
async def test_sigterm_finishes_or_returns_running_jobs_and_the_clean_up_runs(
    app, database, server, tmp_path
):
    async def both_are_running():
        return all(job.progress for job in await app.jobs())

    async with serving(EMBEDDING, server, cwd=tmp_path, env=database.env) as (process, _):
        brief, endless = await app.batch([{"handler": "brief"}, {"handler": "endless"}])
        await eventually(both_are_running)
        assert await terminate(process) in (0, -signal.SIGTERM)  # uvicorn raises it again
    assert (await app.get(brief)).result == "a client"
    returned = await app.get(endless)
    assert (returned.status, returned.attempts) == ("pending", 0)
    events = (tmp_path / "events").read_text().splitlines()
    assert events == ["job unwound", "resources closed", "application cleaned up"]
    assert await app.workers() == []


def test_a_lifespan_serves_its_queues_and_can_start_again(database):
    app = database.app()
    app.register("add", lambda payload: payload["n"] + 1, queue="sums")
    api = FastAPI(lifespan=app.lifespan(queues=["sums"], concurrency=3))

    @api.get("/")
    async def add(n: int):
        return await app.result(await app.dispatch("add", {"n": n}), 30)

    for n in range(2):
        with TestClient(api) as client:
            assert client.get("/", params={"n": n}).json() == n + 1
            assert [worker.concurrency for worker in app.workers().blocking()] == [3]
        assert "closed" in repr(app)


async def test_without_a_worker_it_only_opens_the_app(database):
    app = database.app(resources=lambda: pytest.fail("only a worker needs the resources"))
    async with app.lifespan(worker=False)(None):
        await app.dispatch("work")
        assert await app.workers() == []


async def test_an_embedded_worker_touches_neither_signals_nor_logging():
    def process_wide():
        loggers = [logging.getLogger(), logging.getLogger("queuety_async")]
        handlers = [signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)]
        return handlers, [(logger.level, [*logger.handlers]) for logger in loggers]

    before = process_wide()
    async with Queuety("sqlite:///:memory:").lifespan()(None):
        assert process_wide() == before


def test_the_method_itself_is_refused_as_a_lifespan():
    with pytest.raises(ConfigurationError, match=r"queues must be a list.*FastAPI"):
        Queuety().lifespan(FastAPI())
