"""The soak's app: a job for each feature. Each run notes its start and its end in the journal."""

import asyncio
from contextlib import contextmanager
from dataclasses import dataclass

from queuety_async import (
    Bury,
    FailureHandler,
    Job,
    Priority,
    Queuety,
    Snooze,
    Workflow,
    current_job,
)
from queuety_async.middleware import WithoutOverlapping
from tests.soak.rules import COLLECT_SIZE, FAN_OUT, GROUP_LIMIT, WRITES
from tests.support.processes import Journal

# So many that faults alone bury nothing, and so leave no dependant waiting.
TRIES = 25

journal = Journal()
app = Queuety(queue_cost_budgets={"heavy": 40}, retry_backoff=0.2)


class Planned(Exception):
    """A failure that is part of the job."""


@contextmanager
def recorded(**fields):
    job = current_job()
    journal.write("start", job=job.id, turn=job.attempt + job.snoozes, **fields)
    try:
        yield job
    except BaseException as error:
        journal.write("end", job=job.id, how=type(error).__name__)
        raise
    journal.write("end", job=job.id, how="returned")


@app.handler("plain", max_attempts=TRIES)
async def plain(payload):
    with recorded():
        await asyncio.sleep(payload.get("sleep", 0))


@app.handler("thread", max_attempts=TRIES)
def thread(payload):
    with recorded():
        pass


@app.handler("tick", max_attempts=TRIES)
async def tick(payload):
    with recorded(tick=current_job().scheduled_for.timestamp()):
        pass


app.schedule("tick", every=1)


@dataclass
class Keyed(Job):
    key: int

    tries = TRIES

    async def handle(self) -> int:
        with recorded():
            return self.key


class Urgent(Keyed):
    queue = "critical"
    priority = Priority.URGENT


class Flaky(Keyed):
    async def handle(self) -> None:
        with recorded() as job:
            if job.attempt == 1:
                raise Planned


class Sleepy(Keyed):
    async def handle(self) -> None:
        with recorded() as job:
            if not job.snoozes:
                raise Snooze(0.2)


class Hanging(Keyed):
    timeout = 0.2

    async def handle(self) -> None:
        with recorded() as job:
            if job.attempt == 1:
                try:
                    await asyncio.Future()
                except asyncio.CancelledError:
                    raise Planned from None


class Reporting(Keyed):
    async def handle(self) -> None:
        with recorded() as job:
            await job.progress(1, 2, "half")


class Hopeless(Keyed):
    tries = 2

    async def handle(self) -> None:
        with recorded() as job:
            raise Bury("as planned") if self.key % 2 or job.attempt > 1 else Planned

    async def failed(self, exception):
        journal.write("failed", key=self.key)


class Caught(FailureHandler):
    async def handle(self, job):
        journal.write("caught", job=job.id)


class Grouped(Keyed):
    concurrency_limit = GROUP_LIMIT

    @property
    def concurrency_group(self):
        return f"tenant {self.key % 7}"

    async def handle(self) -> None:
        with recorded(group=self.concurrency_group, limit=GROUP_LIMIT):
            await asyncio.sleep(0.005)


class Exclusive(Keyed):
    def middleware(self):
        return [WithoutOverlapping(f"account {self.key % 3}")]

    async def handle(self) -> None:
        with recorded(group=f"account {self.key % 3}", limit=1):
            await asyncio.sleep(0.005)


class Transfer(Keyed):
    async def handle(self) -> None:
        with recorded() as job:
            async with job.transaction() as connection:
                await connection.execute(f"insert into {WRITES} values ({job.id:d})")
                await Keyed.dispatch(self.key)


@dataclass
class Ordered(Keyed):
    line: int

    @property
    def order_key(self):
        return self.line

    @property
    def fair_key(self):
        return self.line % 5

    async def handle(self) -> None:
        with recorded(line=self.line) as job:
            if self.key % 4 == 0 and job.attempt == 1:
                raise Planned
            if self.key % 4 == 1 and not job.snoozes:
                raise Snooze(0.1)


@dataclass
class Shared(Keyed):
    """Two tenants share a group, which is named for `key`."""

    tenant: str
    concurrency_limit = GROUP_LIMIT

    @property
    def concurrency_group(self):
        return f"shared {self.key}"

    @property
    def fair_key(self):
        return self.tenant

    async def handle(self) -> None:
        with recorded(shares=self.key, tenant=self.tenant):
            pass


@dataclass
class Collected(Job):
    items: list[int]
    tries = TRIES
    rate_limit = (5000, 1, "tokens", COLLECT_SIZE)

    async def handle(self) -> None:
        with recorded() as job:
            await job.charge(len(self.items), key="tokens")


class Debounced(Keyed):
    pass


class Perishable(Keyed):
    expires_after = 0.05


@dataclass
class Survey(Workflow):
    key: int

    tries = TRIES

    async def handle(self) -> int:
        answers = await self.run_all([Keyed(self.key) for _ in range(FAN_OUT)])
        await self.sleep(0.1)
        return sum(answers) // FAN_OUT
