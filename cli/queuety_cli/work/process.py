"""One worker in this process: for `work`, for each of a supervisor's children, and for `flush`."""

from typing import NamedTuple

import click

from queuety_async import JobStatus, Queuety, Worker
from queuety_cli.progress import progress_bar
from queuety_cli.work import event_loop
from queuety_cli.work.logs import log, logging_to_stderr
from queuety_cli.work.metrics import Address, serving_metrics
from queuety_cli.work.plan import Plan
from queuety_cli.work.stopping import Stopper, stop_signals


class Flushed(NamedTuple):
    """The attempts that a flush ran, and the jobs that its queues hold afterwards."""

    attempts: int
    pending: int
    buried: int


def work(plan: Plan, metrics: Address | None = None, stopper: Stopper | None = None) -> None:
    """Run jobs until a signal comes, or a request to `stopper`."""
    stopper = stopper or Stopper()

    async def serve(app: Queuety) -> None:
        worker = plan.worker(app)
        async with app:
            with serving_metrics(app, metrics):
                stopper.attach(worker, app.settings.shutdown_grace)
                async with worker:
                    await worker.wait()
                _abandon_stragglers(worker, stopper)

    with logging_to_stderr(plan.log_format, plan.log_level), stop_signals(stopper.request):
        event_loop.run(serve(plan.load_code()), plan.concurrency)
        log.info("worker stopped")


def flush(plan: Plan, *, wait: bool) -> Flushed:
    """Run what is due. A signal stops it gracefully, but as a failure: the work is not done."""
    stopper = Stopper(forced_exit_code=1)

    async def drain(app: Queuety) -> Flushed:
        worker = plan.worker(app)
        async with app:
            stopper.attach(worker, app.settings.shutdown_grace)
            pending = await _count(app, plan, JobStatus.PENDING)
            with progress_bar("Running", pending, lambda: worker.attempts):
                attempts = await worker.flush(wait=wait)
            _abandon_stragglers(worker, stopper)
            if stopper.requested:
                raise click.ClickException("the flush was stopped before its end")
            left = [await _count(app, plan, s) for s in (JobStatus.PENDING, JobStatus.BURIED)]
            return Flushed(attempts, *left)

    with logging_to_stderr(plan.log_format, plan.log_level), stop_signals(stopper.request):
        return event_loop.run(drain(plan.load_code()), plan.concurrency)


async def _count(app: Queuety, plan: Plan, status: JobStatus) -> int:
    names = {name.strip() for name in plan.queues.split(",")}
    return sum(queue.counts[status] for queue in await app.queues() if names & {"*", queue.name})


def _abandon_stragglers(worker: Worker, stopper: Stopper) -> None:
    if ids := ", ".join(map(str, worker.stragglers)):
        stopper.abandon(f"exiting without these jobs, which return when the lease expires: {ids}")
