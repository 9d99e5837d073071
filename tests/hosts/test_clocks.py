"""A database whose clock steps."""

import asyncio

from tests.support.latches import Latch, noop
from tests.support.queues import advance, counts, eventually


async def test_a_step_forward_costs_no_worker_its_lease(database):
    async with database.app(stale_timeout=1.8, poll_interval=0.01) as app:
        latch = Latch(app, max_attempts=1)
        ids = await app.batch([{"handler": "latch"}] * 4)
        async with app.worker(concurrency=2) as one, app.worker(concurrency=2) as other:
            await latch.runs(*ids)
            leases = {one.id, other.id}
            await eventually(lambda: one._services.may_recover and other._services.may_recover)
            for _ in range(3):
                await advance(app, 35)

                async def are_renewed():
                    return all(worker.alive for worker in await app.workers())

                await eventually(are_renewed)
            assert {worker.id for worker in await app.workers()} == leases
            latch.open()
            await asyncio.gather(*map(app.result, ids))


async def test_a_clock_that_was_ahead_does_not_stop_a_schedule(app):
    async def ticks(count):
        async def have_run():
            return (await counts(app)).get("completed", 0) >= count

        await eventually(have_run)

    async def is_rewound():
        (schedule,) = await app.schedules()
        return schedule.next_run < schedule.last_run

    app.register("tick", noop)
    app.schedule("tick", every=3600)
    await app.flush()
    async with app.worker():
        await advance(app, 86400)
        await ticks(1)
        await advance(app, -86400)
        await eventually(is_rewound)
        await advance(app, 3600)
        await ticks(2)
