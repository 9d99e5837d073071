"""Jobs and workflows that each test fills with behaviour of its own."""

from dataclasses import dataclass
from datetime import date

from queuety_async import Job, Workflow

scripts = {}
ran = []
broken = set()


async def say(word) -> str:
    ran.append(word)
    if word in broken:
        raise ValueError(f"{word} is broken")
    return word.upper()


@dataclass
class Echo(Job[str]):
    word: str
    tries = 1

    async def handle(self):
        return await say(self.word)


@dataclass
class NewYear(Job):
    year: int

    async def handle(self) -> date:
        return date(self.year, 1, 1)


@dataclass
class Scripted(Workflow):
    script: str
    budget: int | None = None

    @property
    def max_cost_units(self):
        return self.budget

    async def handle(self):
        return await scripts[self.script](self)


def scripted(script, budget=None):
    scripts[script.__name__] = script
    return Scripted(script.__name__, budget)


async def flushed(app, script, budget=None):
    """The id of a workflow that has gone as far as it can."""
    job_id = await app.dispatch(scripted(script, budget))
    await app.flush()
    return job_id


async def outcome(app, script, budget=None):
    return await app.result(await flushed(app, script, budget), timeout=0)


async def statuses(app, job_id):
    return [step.status for step in (await app.workflow(job_id)).steps]


def unserved(word):
    """A child that no worker starts until it is hurried."""
    return Echo.dispatch(word).delay(1e5)
