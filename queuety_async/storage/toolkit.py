"""The few things that every backend needs and none should write again."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from itertools import groupby
from typing import Any

from queuety_async.errors import SchemaError
from queuety_async.storage.jobs import NewJob, Stage
from queuety_async.storage.protocol import TIMERS, Listener

# Raise it with a migration that older code cannot use, to that migration's number.
OLDEST_WORKER_VERSION = 2
# A claim's record is what leads to a worker's jobs. Spent ones are deleted at every so many.
CLAIMS_BETWEEN_SWEEPS = 32
_TIMED = (Stage.SCHEDULED.value, Stage.UNRESOLVED.value)


def read_migrations(package: str) -> list[str]:
    """The numbered SQL files in a package's `migrations` folder. Those of one number are joined."""
    found = sorted(files(package).joinpath("migrations").iterdir(), key=lambda file: file.name)
    scripts = groupby((f for f in found if f.name.endswith(".sql")), lambda f: f.name[:4])
    return ["\n".join(part.read_text("utf-8") for part in parts) for _, parts in scripts]


def split_statements(script: str) -> Iterator[str]:
    """A statement of a migration ends with a line that ends in `;`, unless that is in a body."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += "" if line.lstrip().startswith("--") else line
        in_trigger = re.match(r"\s*create trigger", statement) and not line.endswith("end;\n")
        if statement.endswith(";\n") and statement.count("$$") % 2 == 0 and not in_trigger:
            yield statement.strip().removesuffix(";")
            statement = ""


def topics_of(jobs: Sequence[NewJob]) -> set[str]:
    return {TIMERS if job.stage in _TIMED else job.queue for job in jobs}


def shared_columns(jobs: Sequence[NewJob]) -> tuple[str, str, int, int] | None:
    """(handler, queue, priority, max_attempts), if the jobs share these and use no other column."""
    first = jobs[0]
    shared = first.handler, first.queue, first.priority, first.max_attempts
    model = NewJob(first.handler, first.queue, first.priority, "", 0, first.max_attempts)
    for job in jobs:
        model.payload, model.fingerprint = job.payload, job.fingerprint
        if job != model:
            return None
    return shared


class Listeners:
    """The listeners in this process."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def __len__(self) -> int:
        return len(self._listeners)

    @contextmanager
    def including(self, listener: Listener) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def wake(self, topics: Iterable[str]) -> None:
        for listener in self._listeners:
            for topic in topics:
                listener(topic)


def check_no_old_workers(workers: Sequence[Sequence[Any]]) -> None:
    """Refuse a migration that these live workers, given as (host, pid), could not work with."""
    if workers:
        named = ", ".join(f"process {pid} on {host}" for host, pid in workers[:5])
        more = f" and {len(workers) - 5} more" if workers[5:] else ""
        raise SchemaError(
            f"the database cannot be upgraded while older workers are running: stop {named}{more}. "
            "One that was killed counts until its lease expires"
        )


def letters_of(text: str) -> list[list[str]]:
    """For each character, its spellings in either case. The databases' own `lower` differ."""
    return [sorted({c for c in (char, char.lower(), char.upper()) if len(c) == 1}) for char in text]
