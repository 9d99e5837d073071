"""Storing what jobs emit: in the job's own stream, and in that of each unfinished ancestor.

A stream's row is locked while values are numbered, so they become visible in the order of their
numbers, and a watcher that resumes after one misses none.
"""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobState
from queuety_async.storage.protocol import OUTPUT, Transaction
from queuety_async.storage.records import Output, Stream, among

MAX_ANCESTORS = 32


class Emitted(Struct):
    """A batch of one attempt's values. Its number makes it safe to repeat."""

    job_id: int
    claim: tuple[int, int]  # the worker and the token
    ancestors: Sequence[int]
    writer: int
    number: int
    step: int  # of a workflow: the first that is not recorded, counted from 1
    attempt: int
    values: Sequence[str]


async def size_and_ancestors(tx: Transaction, job_id: int) -> tuple[int, list[int]]:
    """Return the bytes that a job has emitted so far, and its unfinished ancestors."""
    ancestors, jobs = [], await tx.summaries([job_id])
    for _ in range(MAX_ANCESTORS):
        if not (parents := [job.parent_id for job in jobs if job.parent_id is not None]):
            break
        jobs = await tx.summaries(parents)
        ancestors += [job.id for job in jobs if job.finished_at is None]
    streams = await tx.find(Stream, among("name", [str(job_id)]))
    return sum(stream.size for stream in streams), ancestors


async def store_output(database: Database, batches: Sequence[Emitted]) -> None:
    await database.write(partial(_append, batches=batches))


async def _append(tx: Transaction, batches: Sequence[Emitted]) -> None:
    ids = {id for batch in batches for id in (batch.job_id, *batch.ancestors)}
    streams = {int(s.name): s for s in await tx.lock_or_create(Stream, list(map(str, ids)))}
    unfinished = {job.id: job for job in await tx.find(JobState, among("id", ids))}
    rows = []
    for batch in batches:
        own, job = streams[batch.job_id], unfinished.get(batch.job_id)
        is_stored = own.writer == batch.writer and own.batch >= batch.number
        if is_stored or job is None or (job.worker_id, job.token) != batch.claim:
            continue
        # A snooze, a stop or a retry from an earlier step uses no attempt, but repeats output.
        repeats = own.writer != batch.writer and batch.step <= own.step
        own.attempt = max(batch.attempt, own.attempt + repeats)
        own.writer, own.batch, own.step = batch.writer, batch.number, batch.step
        items = f"[{','.join(batch.values)}]"
        own.size += len(items.encode()) - 1
        for id in unfinished.keys() & {batch.job_id, *batch.ancestors}:
            streams[id].last_number += len(batch.values)
            rows.append(Output(id, streams[id].last_number, job.id, own.attempt, items, own.step))
            tx.announce(f"{OUTPUT}{id}")
    if unused := [stream.name for stream in streams.values() if not stream.last_number]:
        await tx.take(Stream, among("name", unused))
    await tx.put([streams[id] for id in {row.stream_id for row in rows}])
    await tx.put(rows)
