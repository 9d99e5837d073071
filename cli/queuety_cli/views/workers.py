"""What is wrong with live workers."""

from collections.abc import Iterable

from queuety_async import WorkerRecord
from queuety_cli.text import counted

_NAMED = 10


def troubles(workers: Iterable[WorkerRecord]) -> list[str]:
    """A sentence for each trouble."""
    found = []
    for worker in workers:
        name, stuck = f"The worker {worker.host}:{worker.pid}", worker.stuck_jobs
        if worker.stalled:
            found.append(f"{name} is stalled: {worker.stalled}.")
        if worker.alive and stuck:
            ids = ", ".join(map(str, stuck[:_NAMED])) + (" and more" if stuck[_NAMED:] else "")
            found.append(f"{name} has {counted(len(stuck), 'job')} that it cannot stop: {ids}.")
    return found
