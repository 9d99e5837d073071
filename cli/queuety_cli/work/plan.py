"""What a worker process is to do."""

from dataclasses import dataclass

from queuety_async import Queuety, Worker
from queuety_cli.target import Target
from queuety_cli.work.logs import finish_setting_up


@dataclass(frozen=True)
class Plan:
    """The options that a supervisor hands on to its workers."""

    target: Target
    queues: str
    concurrency: int
    log_format: str
    log_level: str | None
    cost_budget: int | None = None
    processes: int | None = None
    threads: int | None = None

    def load_code(self) -> Queuety:
        """Import the app, which may set up logging in its own way."""
        app = self.target.load_code()
        finish_setting_up(self.log_level)
        return app

    def worker(self, app: Queuety) -> Worker:
        """Making it checks the options, and starts nothing."""
        return app.worker(
            self.queues,
            self.concurrency,
            self.cost_budget,
            processes=self.processes,
            threads=self.threads,
        )
