"""The tasks that this process has, and reading their results."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db import connection
from django.tasks import TaskResult
from django.tasks.exceptions import TaskResultDoesNotExist

from queuety_async import codec
from queuety_async.integrations.django.project import discover, the_app
from queuety_async.integrations.django.results import stored_result
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Access, Transaction
from queuety_async.storage.records import Alias, Failure, among

#: Each task as its decorator made it, by its dotted name. No name from a row is ever imported.
DECLARED: dict[str, Any] = {}


def as_enqueued(path: str, payload: Mapping[str, Any]) -> Any:
    if not (using := dict(payload.get("using", {}))):
        return DECLARED[path]
    if "run_after" in using:
        using["run_after"] = datetime.fromisoformat(using["run_after"])
    return DECLARED[path].using(**using)


def read_result(result_id: object) -> TaskResult[..., Any]:
    """It reads on Django's connection, and so sees what the open transaction has enqueued."""

    async def read(tx: Transaction) -> list[tuple[StoredJob, list[Failure]]]:
        ids = [int(text)]
        if not (jobs := await tx.jobs(JobQuery(1, ids=ids))):
            ids = [alias.job_id for alias in await tx.find(Alias, among("id", ids))]
            jobs = await tx.jobs(JobQuery(1, ids=ids)) if ids else []
        return [(job, await tx.find(Failure, among("job_id", ids))) for job in jobs]

    if (text := str(result_id)).isascii() and text.isdecimal() and len(text) < 19:
        for job, failures in the_app()._runtime.join_blocking(connection, read, Access.READS):
            if job.handler not in DECLARED:
                discover()
            if job.handler in DECLARED:
                payload = codec.decode(job.payload)
                return stored_result(as_enqueued(job.handler, payload), job, payload, failures)
    raise TaskResultDoesNotExist(result_id)
