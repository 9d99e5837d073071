"""Chains and workflows."""

from dataclasses import dataclass

from benchmarks.features.kit import Figure, Figures, drain, pick_up, plain, seconds
from benchmarks.starts import starts
from queuety_async import Job, Queuety, Workflow


@dataclass
class FanOut(Workflow):
    children: int

    async def handle(self) -> None:
        await self.run_all(plain(self.children))


@dataclass
class Sequence(Workflow):
    steps: int

    async def handle(self) -> None:
        for job in plain(self.steps):
            await self.run(job)


async def run(app: Queuety, workflow: Job) -> None:
    await app.result(await app.dispatch(workflow))


async def chain(url: str) -> Figures:
    async with Queuety(url) as app:
        idle = await pick_up(app)
        async with app.worker():
            last_started = starts.expect(1000)
            took = await seconds(app.chain(plain(1000)).dispatch()) + await seconds(last_started)
        yield Figure("a chain of 1,000 links", took, "s")
        yield Figure("  against 1,000 idle pick-ups", took / idle, "x", at_most=4)


async def workflows(url: str) -> Figures:
    async with Queuety(url) as app:
        flat = await seconds(drain(app, plain(10_000)))
        async with app.worker() as worker:
            fanned = await seconds(run(app, FanOut(10_000)))
            yield Figure("a fan-out of 10,000", fanned, "s")
            yield Figure("  against a plain enqueue and drain", fanned / flat, "x", at_most=3)
            yield Figure("  runs of the parent", worker.attempts - 10_000, "", at_most=2)
            short, long = [await seconds(run(app, Sequence(steps))) for steps in (100, 1000)]
            yield Figure("1,000 sequential steps", long, "s")
            yield Figure("  against 100", long / short, "x", at_most=15)


SCENARIOS = {"chain": chain, "workflows": workflows}
