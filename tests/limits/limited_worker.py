"""A worker that has each kind of limit, and notes each start and end inside the handler."""

import asyncio

from queuety_async import Handler, Queuety, current_job
from queuety_async.middleware import Concurrency
from tests.support.processes import Journal, serve

journal = Journal()
app = Queuety(queue_cost_budgets={"costly": 6}, group_cost_budgets={"gpu": 5})


class Measured(Handler):
    async def handle(self, payload):
        note = {"limit": current_job().handler, "units": payload.get("cost", 1)}
        journal.write("start", job=current_job().id, **note)
        while payload.get("waits") and not (journal.path.parent / "go").exists():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.003)
        journal.write("end", **note)


class Layered(Measured):
    def middleware(self):
        return [Concurrency("layered", 2)]


@app.handler("produce")
async def produce(payload):
    return [await app.dispatch("twin", {"n": n}).unique().delay(10_000) for n in range(10)]


app.register("one", Measured, concurrency_group="one", concurrency_limit=1)
app.register("five", Measured, concurrency_group="five", concurrency_limit=5)
app.register("layered", Layered)
app.register("costly", Measured)
app.register("gpu", Measured, concurrency_group="gpu")
app.register("rated", Measured, rate_limit=(7, 1000))

if __name__ == "__main__":
    serve(app, journal, queues="*", concurrency=4)
