"""Listing schedules."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from queuety_async import codec, values
from queuety_async.admin.records import ScheduleRecord
from queuety_async.definitions.options import DEFAULT_QUEUE
from queuety_async.definitions.schedule import Spec
from queuety_async.runtime import Runtime
from queuety_async.schedules.schedule import read_spec
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Death, Pause, SavedSchedule, ScheduleRow, Where, at_least
from queuety_async.transitions.worker_info import WorkerInfo, live_workers

_MISSED_FOR = 86400  # after its worker's death, a schedule that seems removed may only be stopped


class _Found(NamedTuple):
    row: ScheduleRow | SavedSchedule
    spec: Spec
    next_run: float
    workers: int


async def schedules(
    runtime: Runtime, tx: Transaction, limit: int, after: str
) -> list[ScheduleRecord]:
    now = await tx.now()
    infos = (await live_workers(tx, now)).values()
    found = await _declared(runtime, tx, now, infos)
    for saved in await tx.find(SavedSchedule, Where("name", ">=", after), limit=limit + 1):
        if (spec := read_spec(saved)) is not None:
            found.append(_Found(saved, spec, saved.due_at, len(infos)))
    found = sorted((f for f in found if f.row.name > after), key=lambda f: f.row.name)[:limit]
    last_jobs = await tx.summaries([f.row.last_job_id for f in found if f.row.last_job_id])
    statuses = {job.id: JobStatus(job.status) for job in last_jobs}
    paused = {pause.queue for pause in await tx.find(Pause)}
    return [_record(each, statuses, _why_stopped(each, infos, paused)) for each in found]


async def stopped_in_code(runtime: Runtime, tx: Transaction, now: float) -> list[str]:
    """Return the schedules that a worker has declared, and that no live one does."""
    infos = (await live_workers(tx, now)).values()
    found = await _declared(runtime, tx, now, infos)
    return sorted(each.row.name for each in found if each.row.spec and not each.workers)


async def _declared(
    runtime: Runtime, tx: Transaction, now: float, infos: Collection[WorkerInfo]
) -> list[_Found]:
    rows = {row.name: row for row in await tx.find(ScheduleRow)}
    running = Counter(name for info in infos for name in info.schedules)
    deaths = await tx.find(Death, at_least("seen_at", now - _MISSED_FOR))
    known = {*running, *(name for death in deaths for name in codec.decode(death.schedules))}
    specs = {name: read_spec(row) for name, row in rows.items() if name in known or not row.removed}
    specs |= {name: schedule.spec for name, schedule in runtime.schedules.items()}
    return [
        _Found(row, spec, spec.timing.next_after(max(now, row.ticked_until)), running[name])
        for name, spec in specs.items()
        if spec is not None
        for row in [rows.get(name) or ScheduleRow(name, "", now)]
    ]


def _why_stopped(found: _Found, infos: Collection[WorkerInfo], paused: set[str]) -> str | None:
    queue = found.spec.goes_to or found.spec.queue or DEFAULT_QUEUE
    if not found.workers:
        is_saved = isinstance(found.row, SavedSchedule)
        return "no worker is running" if is_saved else "no live worker declares it"
    if queue in paused:
        return f"its queue, {queue}, is paused"
    if not any(info.serves(queue) for info in infos):
        return f"no worker serves its queue, {queue}"
    return None


def _record(
    found: _Found, statuses: Mapping[int, JobStatus], stopped: str | None
) -> ScheduleRecord:
    row, spec = found.row, found.spec
    return ScheduleRecord(
        name=row.name,
        handler=spec.handler,
        queue=spec.queue,
        cron=spec.timing.cron,
        every=spec.timing.every,
        tz=spec.timing.tz,
        overlap=spec.overlap,
        next_run=values.instant(found.next_run),
        last_run=None if row.last_tick is None else values.instant(row.last_tick),
        last_job_id=row.last_job_id,
        workers=found.workers,
        saved=isinstance(row, SavedSchedule),
        last_status=statuses.get(row.last_job_id or 0),
        stopped=stopped,
    )
