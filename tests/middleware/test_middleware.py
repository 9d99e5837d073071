import asyncio
from dataclasses import dataclass

import pytest

from queuety_async import Handler, InvalidJob, Job, JobFailed, Middleware, Queuety, QueuetyError
from queuety_async.middleware import (
    Concurrency,
    RateLimited,
    ThrottlesExceptions,
    Timeout,
    WithoutOverlapping,
)
from tests.support.latches import explained, noop
from tests.support.queues import advance, reaches


class Trace(Middleware):
    def __init__(self, name, trail):
        self.name, self.trail = name, trail

    async def handle(self, job, call_next):
        self.trail.append(f"{self.name} in")
        await call_next(job)
        self.trail.append(f"{self.name} out")
        return "not the result"


class Wrapped(Handler):
    def __init__(self, *layers):
        self.layers = list(layers)

    def middleware(self):
        return self.layers

    async def handle(self, payload):
        if payload.get("fail"):
            raise ValueError("no good")
        if payload.get("hang"):
            await asyncio.Event().wait()
        return "result"


@dataclass
class EditDocument(Job):
    document: int

    def middleware(self):
        return [WithoutOverlapping(f"document:{self.document}")]

    async def handle(self):
        await asyncio.Event().wait()


async def test_the_apps_layers_are_outermost_and_none_can_drop_the_result(database):
    trail = []
    async with database.app(middleware=[Trace("app", trail)]) as app:
        app.register("job", Wrapped(Trace("first", trail), Trace("second", trail)))
        job_id = await app.dispatch("job")
        await app.flush()
        assert await app.result(job_id) == "result"
    assert trail == ["app in", "first in", "second in", "second out", "first out", "app out"]


async def test_a_layer_may_skip_the_job_or_fail_it(app):
    class Skip(Middleware):
        async def handle(self, job, call_next):
            pass

    class Refuse(Middleware):
        async def handle(self, job, call_next):
            raise PermissionError(job.payload["who"])

    app.register("skipped", Wrapped(Skip()))
    app.register("refused", Wrapped(Refuse()), max_attempts=1)
    skipped = await app.dispatch("skipped", {"fail": True})
    refused = await app.dispatch("refused", {"who": "nobody"})
    await app.flush()
    assert await app.result(skipped) is None
    with pytest.raises(JobFailed, match="PermissionError: nobody"):
        await app.result(refused)


async def test_dispatching_adds_meta_to_jobs_batches_and_chains(database):
    class Label(Middleware):
        def dispatching(self, pending):
            pending.with_meta(sent=pending.handler)

    async with database.app(middleware=[Label()]) as app:
        await app.dispatch("a")
        await app.batch([{"handler": "b"}])
        await app.chain([{"handler": "c"}]).dispatch()
        assert [job.meta for job in await app.jobs()] == [{"sent": name} for name in "cba"]


async def test_rates_of_two_windows_stack_and_use_no_attempts(app):
    app.register("job", Wrapped(RateLimited(2, 100), RateLimited(3, 10_000)))
    await app.batch([{"handler": "job"}] * 5)
    assert await app.flush() == 2
    await advance(app, 101)
    assert await app.flush() == 1
    held, _ = await app.jobs(status="pending")
    assert held.attempts == 0
    assert "the 10000 s rate limit" in await app.explain(held.id)


async def test_a_limit_in_the_apps_middleware_binds_plain_functions(database):
    async with database.app(middleware=[RateLimited(2, 1000, key="all")]) as app:
        for name in "abc":
            app.register(name, noop)
            await app.dispatch(name)
        assert await app.flush() == 2


async def test_timeout_ends_the_attempt(app):
    app.register("job", Wrapped(Timeout(0.01)), max_attempts=1)
    job_id = await app.dispatch("job", {"hang": True})
    await app.flush()
    assert [error.type for error in (await app.get(job_id)).errors] == ["JobTimeout"]


async def test_jobs_that_must_not_overlap_wait_their_turn_in_a_shared_group(database):
    async with database.app(shutdown_grace=0) as app:
        app.register("job", Wrapped(Concurrency("document:2", 2)))
        async with app.worker():
            first, other = await app.batch(map(EditDocument, (1, 2)))
            for job_id in (first, other):
                await reaches(app, job_id, "processing")
            await reaches(app, await app.dispatch("job", {"hang": True}), "processing")
            second, behind = await app.batch([EditDocument(1), app.dispatch("job")])
            await explained(app, second, "group 'document:1' (1 of 1 in use)")
            await explained(app, behind, "group 'document:2' (2 of 2 in use)")
            await app.cancel(first)
            await reaches(app, second, "processing")


async def test_failures_hold_the_handlers_jobs_for_the_window(app):
    app.register("job", Wrapped(ThrottlesExceptions(2, 1000)), max_attempts=1)
    for payload in ({"fail": True}, {}, {}, {"fail": True}):
        await app.dispatch("job", payload)
        assert await app.flush() == 1
    held = await app.batch([{"handler": "job"}] * 5)
    assert await app.flush() == 0
    assert "failure throttle of 'job'" in await app.explain(held[0])
    await advance(app, 1001)
    assert await app.flush() == 5


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: RateLimited(0, 1), "max of RateLimited"),
        (lambda: RateLimited(1, -1), "window of RateLimited"),
        (lambda: Timeout(0), "Timeout"),
        (lambda: Concurrency("g", 0), "limit of Concurrency"),
        (lambda: WithoutOverlapping(""), "key of WithoutOverlapping"),
        (lambda: ThrottlesExceptions(True, 1), "max_exceptions"),
        (lambda: Queuety(middleware=[Timeout]), "instances of Middleware"),
    ],
)
def test_nonsense_is_refused_where_it_is_written(make, named):
    with pytest.raises(InvalidJob, match=named):
        make()


async def test_a_calls_own_labels_win_over_those_of_dispatching(database):
    class Label(Middleware):
        def dispatching(self, pending):
            pending.with_meta(request="hook", origin="hook")

    async with database.app(middleware=[Label()]) as app:
        job = await app.get(await app.dispatch("a").with_meta(request="call"))
        assert job.meta == {"request": "call", "origin": "hook"}


def test_dispatching_cannot_be_async():
    class Late(Middleware):
        async def dispatching(self, pending): ...

    with pytest.raises(QueuetyError, match="dispatching must be a plain `def`"):
        Queuety(middleware=[Late()])
