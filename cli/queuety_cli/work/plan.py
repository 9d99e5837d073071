"""What a worker process is to do."""

from dataclasses import dataclass

from queuety_async import Queuety, Worker
from queuety_cli.target import Target


@dataclass(frozen=True)
class Plan:
    """The options that a supervisor hands on to its workers."""

    target: Target
    queues: str
    concurrency: int
    log_format: str
    log_level: str
    cost_budget: int | None = None

    def worker(self, app: Queuety) -> Worker:
        """Making it checks the options, and starts nothing."""
        return app.worker(self.queues, self.concurrency, self.cost_budget)
