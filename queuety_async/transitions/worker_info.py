"""What a worker tells the others about itself."""

import msgspec

from queuety_async.definitions import naming
from queuety_async.definitions.policy import Tries
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Lease, at_least

ALL_QUEUES = "*"


class WorkerInfo(msgspec.Struct):
    queues: tuple[str, ...] = ()
    concurrency: int = 0
    cost_budget: int | None = None
    pools: dict[str, int] = {}  # how many jobs may run in child processes, and in threads
    # With their attempts, so that a process without the code can recover their jobs.
    handlers: dict[str, Tries | None] = {}
    workflows: tuple[str, ...] = ()  # those of the handlers that are
    modules: naming.Modules = {}
    schedules: tuple[str, ...] = ()
    stopped: bool = False  # it keeps its lease only for code that it could not cancel

    def serves(self, queue: str) -> bool:
        return queue in self.queues or ALL_QUEUES in self.queues

    def can_run(self, queue: str, handler: str, cost: int = 1) -> bool:
        affordable = self.cost_budget is None or cost <= self.cost_budget
        return self.serves(queue) and self.name_for(handler) is not None and affordable

    def name_for(self, handler: str) -> str | None:
        """Return its own name for a handler. A script may name its classes differently."""
        if handler in self.handlers:
            return handler
        return naming.resolve(handler, self.handlers, self.modules)


class Trouble(msgspec.Struct):
    """What keeps a live worker from working."""

    stuck_jobs: list[int] = []  # they were cancelled or timed out, and their code runs on
    is_full: bool = False  # of those jobs
    is_blocked: bool = False  # its event loop is

    @property
    def stall(self) -> str | None:
        """Why it can start no job at all."""
        if self.is_blocked:
            return "its event loop is blocked"
        return "all its slots are taken by jobs that cannot be stopped" if self.is_full else None


def read_trouble(lease: Lease) -> Trouble:
    return msgspec.json.decode(lease.trouble or "{}", type=Trouble)


def read_info(lease: Lease) -> WorkerInfo:
    try:
        return msgspec.json.decode(lease.manifest, type=WorkerInfo)
    except msgspec.DecodeError:
        return WorkerInfo()


async def live_workers(tx: Transaction, now: float) -> dict[int, WorkerInfo]:
    leases = await tx.find(Lease, at_least("expires_at", now))
    return {lease.id: read_info(lease) for lease in leases}
