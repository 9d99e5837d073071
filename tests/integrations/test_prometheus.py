import asyncio
import socket

import httpx
import pytest
from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from queuety_async import Bury, ConfigurationError, Snooze, StorageUnavailable
from queuety_async.integrations.prometheus import QueueCollector, render_metrics, serve_metrics
from queuety_async.storage.jobs import Claim
from queuety_async.storage.records import Lease
from tests.support.queues import advance


class Scrape:
    def __init__(self, body):
        families = text_string_to_metric_families(body.decode())
        self.samples = [sample for family in families for sample in family.samples]

    def __call__(self, name, **labels):
        (value,) = [
            sample.value
            for sample in self.samples
            if sample.name == f"queuety_{name}" and labels.items() <= sample.labels.items()
        ]
        return value


async def scrape(app):
    return Scrape(await render_metrics(app))


async def work(payload):
    if end := payload.get("end"):
        raise {"retried": ValueError(), "buried": Bury(), "deferred": Snooze(600)}[end]


async def test_gauges_give_each_queues_depth_wait_and_workers(app):
    await app.batch([app.dispatch("unknown").on_queue("media") for _ in range(3)])
    await app.pause("media")
    await advance(app, 600)
    async with app.worker():
        value = await scrape(app)
    assert value("up") == 1
    assert value("jobs", queue="media", status="pending") == 3
    assert value("jobs", queue="media", status="buried") == 0
    assert 600 <= value("oldest_wait_seconds", queue="media") < 720
    assert value("oldest_wait_seconds", queue="default") == 0
    assert (value("workers", queue="media"), value("workers", queue="default")) == (0, 1)
    assert (value("paused", queue="media"), value("paused", queue="default")) == (1, 0)
    assert value("unserved_handlers", queue="media") == 1


async def test_attempts_are_counted_by_outcome_and_purging_takes_none_back(app):
    app.register("work", work)
    ends = [None, None, "retried", "buried", "deferred"]
    await app.batch([app.dispatch("work", {"end": end}) for end in ends])
    await app.flush()
    await scrape(app)
    await advance(app, 30 * 86400)
    assert await app.purge() == 2
    value = await scrape(app)
    expected = {"completed": 2, "retried": 1, "buried": 1, "deferred": 1, "cancelled": 0}
    assert {
        end: value("attempts_total", handler="work", outcome=end) for end in expected
    } == expected


async def test_durations_fall_in_their_buckets(app):
    @app.handler("nap")
    async def nap(payload):
        await asyncio.sleep(0.02)

    await app.dispatch("nap")
    await advance(app, 600)
    await app.flush()
    value = await scrape(app)
    assert [value("wait_seconds_bucket", le=le) for le in ("512.0", "1024.0", "+Inf")] == [0, 1, 1]
    assert 600 <= value("wait_seconds_sum") < 720
    assert [value("run_seconds_bucket", le=le) for le in ("0.015625", "128.0")] == [0, 1]
    assert value("run_seconds_count") == 1


async def test_an_app_that_ran_nothing_reports_what_all_the_others_ran(app, database):
    for _ in range(2):
        async with database.app() as other:
            other.register("work", work)
            await other.batch([other.dispatch("work") for _ in range(3)])
            await other.flush()
    assert (await scrape(app))("attempts_total", outcome="completed") == 6


async def test_names_arrive_unchanged_as_labels(app):
    name = 'a "b" \\n {c} é'
    app.register(name, work, queue=name)
    await app.dispatch(name)
    await app.flush()
    assert (await scrape(app))("run_seconds_count", queue=name, handler=name) == 1


async def test_the_server_answers_while_its_block_lasts(app):
    await app.dispatch("work")
    async with httpx.AsyncClient(trust_env=False) as client:
        with serve_metrics(app, 0) as port:
            response = await client.get(f"http://127.0.0.1:{port}/metrics")
    assert Scrape(response.content)("jobs", status="pending") == 1
    socket.create_server(("127.0.0.1", port)).close()


def test_a_port_in_use_is_a_configuration_error(sqlite_database):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigurationError, match="already in use"),
        serve_metrics(sqlite_database.app(), taken.getsockname()[1]),
    ):
        pass


def test_the_collector_joins_an_applications_registry_before_the_app_is_open(sqlite_database):
    app, registry = sqlite_database.app(), CollectorRegistry(auto_describe=True)
    Counter("orders", "Orders.", registry=registry)
    registry.register(QueueCollector(app))
    with app:
        body = generate_latest(registry)
    assert b"orders_total 0.0" in body
    assert Scrape(body)("up") == 1


async def test_an_outage_is_reported_in_place_of_the_figures(sqlite_database, monkeypatch):
    def unavailable():
        raise StorageUnavailable("the connection was refused")

    app = sqlite_database.app()
    monkeypatch.setattr(app, "health", unavailable)
    assert [(s.name, s.value) for s in (await scrape(app)).samples] == [("queuety_up", 0)]


async def test_a_counter_is_zero_before_its_first_attempt(app):
    app.register("work", work)
    async with app.worker():
        value = await scrape(app)
    assert value("attempts_total", queue="default", handler="work", outcome="buried") == 0


async def test_attempts_that_were_lost_with_their_worker_are_counted(app):
    await app.batch([app.dispatch("work").max_attempts(tries) for tries in (1, 2)])
    storage = app._runtime.database.storage
    await storage.write(lambda tx: tx.put([Lease(1, 0, "gone", 1, 0, 0, 0, "{}")]))
    await storage.exchange({}, Claim(1, 0, 1, 2, ["default"], ["work"]))
    assert await app.recover() == 2
    value = await scrape(app)
    assert [value("attempts_total", outcome=end) for end in ("buried", "retried")] == [1, 1]
