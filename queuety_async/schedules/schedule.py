"""Declaring a schedule, and enqueueing its ticks."""

from collections.abc import Mapping
from contextlib import ExitStack
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from queuety_async import values
from queuety_async.definitions.definition import define_class
from queuety_async.definitions.schedule import Schedule, Spec
from queuety_async.definitions.timing import Timing
from queuety_async.dispatch.drafting import draft
from queuety_async.dispatch.pending import hooked
from queuety_async.errors import InvalidJob
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import enqueue
from queuety_async.inserts.request import JobRequest, request_for, request_of
from queuety_async.runtime import Runtime
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import SavedSchedule, ScheduleRow, among

SMALL_STEP = 60  # of the clock; it is waited out, so that no tick runs twice


def draft_tick(runtime: Runtime, schedule: Schedule, tick: float) -> Draft:
    request = _request(runtime, schedule.job, schedule.payload)
    request.queue = schedule.spec.queue
    request.stored_options().scheduled_for = tick
    with ExitStack() as hooks:
        return draft(runtime, hooked(runtime, request, hooks), None)


def declare(
    runtime: Runtime,
    job: object,
    payload: object,
    timing: Timing,
    name: str | None,
    queue: str | None,
    overlap: str,
) -> None:
    check_overlap(overlap)
    handler = _request(runtime, job, payload).handler
    name = handler if name is None else values.name("a schedule's name", name)
    if name in runtime.schedules:
        raise InvalidJob(f"there is already a schedule called {name!r}: give this one a name=")
    queue = None if queue is None else values.queue_name("queue", queue)
    schedule = Schedule(name, Spec(timing, handler, queue, overlap), *deepcopy((job, payload)))
    sample = draft_tick(runtime, schedule, 0)  # whatever a tick would refuse is refused here
    spec = replace(schedule.spec, goes_to=sample.job.queue)
    runtime.schedules[name] = replace(schedule, spec=spec)


def check_overlap(overlap: object) -> None:
    if overlap not in ("allow", "skip"):
        raise InvalidJob(f"overlap must be 'allow' or 'skip', not {values.brief(overlap)}")


def read_spec(row: ScheduleRow | SavedSchedule) -> Spec | None:
    try:
        return msgspec.json.decode(row.spec, type=Spec)
    except msgspec.DecodeError:
        return None


async def register(tx: Transaction, schedules: Mapping[str, Schedule]) -> None:
    """A new, restored or retimed schedule starts from now: it has missed nothing."""
    now = await tx.now()
    rows = {row.name: row for row in await tx.find(ScheduleRow, among("name", schedules.keys()))}
    for name, schedule in schedules.items():
        row = rows.setdefault(name, ScheduleRow(name, "", now))
        stored = read_spec(row)
        if row.removed or stored is None or stored.timing != schedule.spec.timing:
            row.ticked_until = max(row.ticked_until, now)
        row.declared_at, row.removed = now, 0
        row.spec = msgspec.json.encode(schedule.spec).decode()
    await tx.put(list(rows.values()))


def is_ahead(row: ScheduleRow, timing: Timing, now: float) -> bool:
    """Return whether a clock that was wrong has made the schedule pass over future ticks."""
    return row.ticked_until > now + SMALL_STEP and timing.next_after(now) < row.ticked_until


async def rewind(tx: Transaction, row: ScheduleRow, now: float) -> None:
    for stored in await tx.find(ScheduleRow, among("name", [row.name])):
        if stored.ticked_until == row.ticked_until:  # or another worker was first
            await tx.put([replace(stored, ticked_until=now)])


async def enqueue_tick(tx: Transaction, schedule: Schedule, tick: float, draft: Draft) -> None:
    for row in await tx.find(ScheduleRow, among("name", [schedule.name])):
        if row.ticked_until >= tick:
            return  # another worker was first
        row.ticked_until = tick
        last = [row.last_job_id] if row.last_job_id and schedule.spec.overlap == "skip" else []
        if all(job.finished_at is not None for job in await tx.summaries(last)):
            row.last_tick, (row.last_job_id,) = tick, await enqueue(tx, [draft])
        await tx.put([row])


def _request(runtime: Runtime, job: object, payload: object) -> JobRequest:
    if isinstance(job, type):
        return request_for(define_class(job).from_dict(payload or {}))
    return request_of(runtime.registry, job, payload)
