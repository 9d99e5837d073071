"""Listing schedules."""

from collections import Counter

from queuety_async import values
from queuety_async.admin.records import ScheduleRecord
from queuety_async.definitions.schedule import Spec
from queuety_async.runtime import Runtime
from queuety_async.schedules.schedule import read_spec
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import SavedSchedule, ScheduleRow, Where
from queuety_async.transitions.worker_info import live_workers


async def schedules(
    runtime: Runtime, tx: Transaction, limit: int, after: str
) -> list[ScheduleRecord]:
    now = await tx.now()
    rows = {row.name: row for row in await tx.find(ScheduleRow)}
    infos = (await live_workers(tx, now)).values()
    running = Counter(name for info in infos for name in info.schedules)
    # With no code and no worker to ask, the best answer is what has been declared before.
    declared_before = {name for name, row in rows.items() if not row.removed}
    known = running.keys() & rows.keys() if infos or runtime.schedules else declared_before
    specs = {name: read_spec(rows[name]) for name in known}
    specs |= {name: schedule.spec for name, schedule in runtime.schedules.items()}
    records = [
        _record(row, spec, spec.timing.next_after(max(now, row.ticked_until)), running[name])
        for name, spec in specs.items()
        if spec is not None
        for row in [rows.get(name) or ScheduleRow(name, "", now)]
    ]
    for saved in await tx.find(SavedSchedule, Where("name", ">=", after), limit=limit + 1):
        if (spec := read_spec(saved)) is not None:
            records.append(_record(saved, spec, saved.due_at, len(infos)))
    return sorted((r for r in records if r.name > after), key=lambda r: r.name)[:limit]


def _record(
    row: ScheduleRow | SavedSchedule, spec: Spec, next_run: float, workers: int
) -> ScheduleRecord:
    return ScheduleRecord(
        name=row.name,
        handler=spec.handler,
        queue=spec.queue,
        cron=spec.timing.cron,
        every=spec.timing.every,
        tz=spec.timing.tz,
        overlap=spec.overlap,
        next_run=values.instant(next_run),
        last_run=None if row.last_tick is None else values.instant(row.last_tick),
        last_job_id=row.last_job_id,
        workers=workers,
        saved=isinstance(row, SavedSchedule),
    )
