"""Schedules that are kept in the database. Any worker ticks them, and needs none of their code."""

import logging
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from queuety_async import values
from queuety_async.definitions.options import DEBOUNCE, KeyRule, read_options
from queuety_async.definitions.schedule import Spec
from queuety_async.definitions.timing import Timing
from queuety_async.dispatch.batch import request_from_item
from queuety_async.dispatch.drafting import draft
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.enqueue import enqueue
from queuety_async.runtime import Database, Runtime
from queuety_async.schedules.schedule import SMALL_STEP, check_overlap, read_spec
from queuety_async.storage.jobs import NewJob
from queuety_async.storage.protocol import TIMERS, Mutex, Transaction
from queuety_async.storage.records import SavedSchedule, ScheduleRow, among, at_least, at_most
from queuety_async.transitions.worker_info import live_workers

log = logging.getLogger("queuety_async.worker")

MAX_PAYLOAD = 256 * 1024
_BATCH = 500


class _Template(msgspec.Struct):
    """A tick's job. Its columns go by name, so that later releases can read it."""

    columns: dict[str, Any]
    rule: KeyRule | None = None


def checked(
    runtime: Runtime, name: str, job: object, when: tuple[object, object, object], overlap: str
) -> SavedSchedule:
    """Return the row to store, but for its times. `when` is (cron, every, tz)."""
    request = request_from_item(runtime.registry, {"handler": job} if isinstance(job, str) else job)
    timing = Timing.checked(*when)
    check_overlap(overlap)
    if (name := values.name("a schedule's name", name)) in runtime.schedules:
        raise _declared(name)
    if request.at is not None or (request.asked is not None and request.asked.after):
        raise InvalidJob("a schedule's job cannot have at() or after(), which apply only once")
    if len(request.payload) > MAX_PAYLOAD:
        raise InvalidJob(f"the payload of a saved schedule may have {MAX_PAYLOAD:,} bytes at most")
    drafted = draft(runtime, request, None)
    rule, gap = drafted.rule, timing.every or math.inf
    if rule and rule.kind == DEBOUNCE and rule.max_wait is None and gap <= rule.wait:
        raise InvalidJob("each tick would put off the debounced job again: give it a max_wait")
    spec = Spec(timing, request.handler, drafted.job.queue, overlap)
    columns = {column: value for column, value in asdict(drafted.job).items() if value is not None}
    return SavedSchedule(name, _json(spec), _json(_Template(columns, drafted.rule)), 0, 0)


async def save(database: Database, rows: Sequence[SavedSchedule]) -> None:
    """A new or retimed schedule starts from now. One that keeps its timing misses no tick."""

    async def work(tx: Transaction) -> None:
        now, latest = await tx.now(), {row.name: replace(row) for row in rows}
        for declared in await tx.find(ScheduleRow, among("name", latest), among("removed", [0])):
            raise _declared(declared.name)
        stored = {row.name: row for row in await tx.find(SavedSchedule, among("name", latest))}
        for row in latest.values():
            spec, before = read_spec(row), stored.get(row.name, row)
            assert spec is not None
            row.last_tick, row.last_job_id = before.last_tick, before.last_job_id
            if before is not row and (old := read_spec(before)) and old.timing == spec.timing:
                row.due_at, row.ticked_at = before.due_at, before.ticked_at
            else:
                row.due_at, row.ticked_at = spec.timing.next_after(now), now
        await tx.put(list(latest.values()))
        tx.announce(TIMERS)

    await database.write(work, Mutex.SCHEDULES)


async def delete(runtime: Runtime, database: Database, name: str) -> bool:
    own = among("name", [values.name("a schedule's name", name)])
    if await database.write(lambda tx: tx.take(SavedSchedule, own), Mutex.SCHEDULES):
        return True
    if name in runtime.schedules:
        raise _declared(name)

    async def forget_if_stopped(tx: Transaction) -> bool:
        infos = (await live_workers(tx, await tx.now())).values()
        is_running = any(name in info.schedules for info in infos)
        return not is_running and bool(await tx.take(ScheduleRow, own))

    return await database.write(forget_if_stopped, Mutex.SCHEDULES)


async def enqueue_ticks(tx: Transaction, until: float) -> bool:
    """Tick a batch of those that were due by `until`. Return True if there may be more."""
    now = await tx.now()
    rows = await tx.find(SavedSchedule, at_most("due_at", min(until, now)), limit=_BATCH)
    # A clock that was ahead has put the next ticks of these too far off.
    rows += await tx.find(SavedSchedule, at_least("ticked_at", now + SMALL_STEP), limit=_BATCH)
    last_jobs = await tx.summaries([row.last_job_id for row in rows if row.last_job_id])
    unfinished = {job.id for job in last_jobs if job.finished_at is None}
    next_after, ticks = cache(Timing.next_after), []
    for row in (distinct := list({row.name: row for row in rows}.values())):
        try:
            spec = msgspec.json.decode(row.spec, type=Spec)
            is_skipped = spec.overlap == "skip" and row.last_job_id in unfinished
            if row.due_at <= now and not is_skipped:
                is_latest = next_after(spec.timing, row.due_at) > now
                tick = None if is_latest else spec.timing.latest(row.due_at, now)
                row.last_tick = tick or row.due_at
                ticks.append((row, _draft(row, row.last_tick)))
            row.due_at = next_after(spec.timing, now)
        except Exception as error:  # spoiled by hand, or in a zone that this host lacks
            log.error(
                "the saved schedule %r cannot be read, and misses an hour: %r", row.name, error
            )
            row.due_at = now + 3600
        row.ticked_at = now
    for (row, _), job_id in zip(ticks, await enqueue(tx, [d for _, d in ticks]), strict=True):
        row.last_job_id = job_id
    await tx.put(distinct)
    return len(rows) >= _BATCH


def _draft(row: SavedSchedule, tick: float) -> Draft:
    template = msgspec.json.decode(row.job, type=_Template)
    job = NewJob(**template.columns)
    job.options = _json(replace(read_options(job.options), scheduled_for=tick))
    return Draft(job, 0, rule=template.rule)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _declared(name: str) -> InvalidState:
    return InvalidState(
        f"the schedule {name!r} is declared in code, so only the code can change it"
    )
