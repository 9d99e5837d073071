import asyncio
from collections import Counter

from tests.support.processes import Fleet
from tests.support.queues import advance, counts, eventually

LIMITS = {"one": 1, "five": 5, "layered": 2, "costly": 6, "gpu": 5}
# Each limit is filled exactly by these costs, and together they need four workers' slots.
FILLERS = {"one": [1], "five": [1] * 5, "layered": [1, 1], "costly": [1, 2, 3], "gpu": [1, 1, 3]}


def peaks(journal):
    """The journal's lines are in the order of their writing, whichever process wrote them."""
    running, highest = Counter(), Counter()
    for entry in journal:
        if getattr(entry, "limit", None) in LIMITS:
            running[entry.limit] += entry.units if entry.event == "start" else -entry.units
            highest |= running
    return highest


async def test_four_workers_reach_every_limit_pass_none_and_finish_every_job(
    app, database, tmp_path
):
    def job(limit, cost, **payload):
        queue = "costly" if limit == "costly" else "default"
        return app.dispatch(limit, {"cost": cost, **payload}).cost_units(cost).on_queue(queue)

    async def only_pending(number):
        found = await counts(app)
        return found.keys() <= {"pending", "completed"} and found.get("pending", 0) == number

    with Fleet(database, tmp_path) as fleet:
        journal, settings = fleet.journal, {"stale_timeout": 100_000, "poll_interval": 0.25}
        await asyncio.gather(
            *(fleet.worker("tests.limits.limited_worker", **settings) for _ in range(4))
        )
        await app.batch(job(name, cost, waits=True) for name in LIMITS for cost in FILLERS[name])
        await app.batch([{"handler": "rated"}] * 20)
        await eventually(lambda: peaks(journal) == LIMITS)
        assert len({entry.pid for entry in journal.entries("start")}) == 4

        fleet.open_gate("go")
        for n in range(12):  # in rounds of rising priority
            costs = {name: 1 + n % 4 if name in ("costly", "gpu") else 1 for name in LIMITS}
            await app.batch(job(name, costs[name]).with_priority(n % 4) for name in LIMITS)
        for admitted in (7, 14, 20):
            await eventually(lambda left=20 - admitted: only_pending(left))
            assert len(journal.entries("start", limit="rated")) == admitted
            await advance(app, 1001)

        assert peaks(journal) == LIMITS
        started = sorted(entry.job for entry in journal.entries("start"))
        assert started == sorted(job.id for job in await app.jobs("completed", limit=1000))

        producers = await app.batch([{"handler": "produce"}] * 16)
        assert len({tuple(await app.result(producer)) for producer in producers}) == 1
        assert (await counts(app))["pending"] == 10
