"""A retry of a debounced job takes its key's latest payload, so a stale one never runs last."""

from collections.abc import Iterable

from queuety_async.definitions.options import debounce_key
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Key, WorkflowRow, among


async def renew_payloads(tx: Transaction, jobs: Iterable[JobState]) -> set[int]:
    """Return those of these locked jobs whose payloads have been replaced."""
    again = [job for job in jobs if job.started_at and job.status == JobStatus.PENDING]
    if not (keyed := [(job, key) for job in again if (key := debounce_key(job.options))]):
        return set()
    keys = await tx.find(Key, among("fingerprint", {key for _, key in keyed}))
    latest = {key.fingerprint: key.job_id for key in keys}
    newer = {job.id: latest[key] for job, key in keyed if latest.get(key, job.id) != job.id}
    for flow in await tx.find(WorkflowRow, among("id", newer)):
        del newer[flow.id]  # its steps were taken for the payload that it has
    ids = [*newer, *newer.values()]
    payloads = {row.id: row.payload for row in await tx.jobs(JobQuery(len(ids), ids=ids))}
    amended = [
        (job.id, payload, job.expires_at)
        for job, _ in keyed
        if (payload := payloads.get(newer.get(job.id, 0))) and payload != payloads[job.id]
    ]
    await tx.amend(amended)
    return {job_id for job_id, _, _ in amended}
