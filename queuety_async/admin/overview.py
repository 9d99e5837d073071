"""The queue as a whole. It is read from roll-ups and index ends, however many jobs there are."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import anyio.to_thread

from queuety_async import values
from queuety_async.admin.records import (
    Metrics,
    QueueRecord,
    WorkerRecord,
)
from queuety_async.errors import ConfigurationError, StorageUnavailable
from queuety_async.limits.demands import UNFIT, read_unfit
from queuety_async.runtime import Database
from queuety_async.runtime.meter import ALL_TIME, Activity, read_activity
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import (
    Lease,
    MetricsRow,
    Pause,
    Tally,
    among,
    at_least,
)
from queuety_async.transitions.worker_info import ALL_QUEUES, live_workers, read_info, read_trouble

MAX_MINUTES = 7 * 24 * 60
_KEYS_LOOKED_AT = 200
_DEPTHS = (20, 2000, 200_000)


async def stats(database: Database, queue: str | None) -> dict[JobStatus | str, int]:
    tallies = await database.read(lambda tx: tx.counts())
    return dict(_by_status(tally for tally in tallies if queue in (None, tally.queue)).items())


async def queues(tx: Transaction) -> list[QueueRecord]:
    now = await tx.now()
    tallies = defaultdict(list)
    for tally in await tx.counts():
        tallies[tally.queue].append(tally)
    paused = {pause.queue for pause in await tx.find(Pause)}
    oldest = await _earliest_due(tx)
    infos = (await live_workers(tx, now)).values()
    served = {queue for info in infos for queue in info.queues} - {ALL_QUEUES}
    used = {name for name, own in tallies.items() if any(_by_status(own).values())}
    unfit: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for gate, queue in await tx.gates_in_use(UNFIT):
        unfit[queue].setdefault(*read_unfit(gate))
    return [
        QueueRecord(
            name=name,
            counts=_by_status(tallies[name]),
            paused=name in paused,
            oldest_wait=None if (due_at := oldest.get(name)) is None else max(now - due_at, 0),
            workers=sum(info.serves(name) for info in infos),
            unserved_handlers=sorted(
                tally.handler
                for tally in tallies[name]
                if tally.handler in unfit[name]
                or (tally.pending > 0 and not any(m.can_run(name, tally.handler) for m in infos))
            ),
            unserved_reasons=unfit[name],
        )
        for name in sorted(used | paused | served)
    ]


async def _earliest_due(tx: Transaction) -> dict[str, float]:
    """A queue's first job is seldom a later one to fall due, but a retry or a delay makes it so."""
    heads = await tx.ready_queues(_KEYS_LOOKED_AT)
    earliest = {name: due_at for name, due_at in heads.items() if due_at is not None}
    unsure = list(earliest)
    for depth in _DEPTHS:
        fronts = dict(zip(unsure, await tx.earliest_due(unsure, depth), strict=True))
        earliest |= {name: min(due_at, earliest[name]) for name, (due_at, _) in fronts.items()}
        if not (unsure := [name for name, (_, is_sure) in fronts.items() if not is_sure]):
            break
    return earliest


async def workers(tx: Transaction) -> list[WorkerRecord]:
    now = await tx.now()
    return [
        WorkerRecord(
            id=lease.id,
            host=lease.host,
            pid=lease.pid,
            queues=list(info.queues),
            concurrency=info.concurrency,
            cost_budget=info.cost_budget,
            handlers=sorted(info.handlers),
            started_at=values.instant(lease.started_at),
            last_seen=values.instant(lease.seen_at),
            alive=lease.expires_at > now,
            stuck_jobs=trouble.stuck_jobs,
            stalled=trouble.stall if lease.expires_at > now else None,
        )
        for lease in sorted(await tx.find(Lease), key=lambda lease: lease.started_at)
        for info, trouble in [(read_info(lease), read_trouble(lease))]
    ]


async def metrics(database: Database, minutes: int | None, handler: str | None) -> Metrics:
    if minutes is not None and values.count("minutes", minutes, ConfigurationError) > MAX_MINUTES:
        raise ConfigurationError(f"minutes must be at most {MAX_MINUTES}: a week is what is kept")

    own = [] if handler is None else [among("handler", [values.name("handler", handler)])]

    async def read(tx: Transaction) -> tuple[range, list[MetricsRow]]:
        if minutes is None:
            return range(0), await tx.find(MetricsRow, among("minute", [ALL_TIME]), *own)
        current = int(await tx.now() // 60)
        # The present minute has only begun, so one more is read to cover the whole period.
        period = range(current - minutes, current + 1)
        return period, await tx.find(MetricsRow, at_least("minute", period.start), *own)

    with suppress(StorageUnavailable):
        await database.meter.save()
    period, rows = await database.read(read)
    # A week of a busy queue takes seconds to sum, and the caller may be a web server.
    return await anyio.to_thread.run_sync(_summed, minutes, period, rows)


def _summed(minutes: int | None, period: range, rows: Iterable[MetricsRow]) -> Metrics:
    by_minute: defaultdict[int, Activity] = defaultdict(Activity)
    by_kind: defaultdict[tuple[str, str], Activity] = defaultdict(Activity)
    for row in rows:
        activity = read_activity(row.data)
        by_minute[row.minute].add(activity)
        by_kind[row.queue, row.handler].add(activity)
    timeline = [(values.instant(minute * 60), by_minute[minute]) for minute in period]
    summary = Metrics(minutes, Activity(), {}, {}, {}, timeline)
    for (queue, handler), activity in sorted(by_kind.items()):
        summary.total.add(activity)
        summary.handlers.setdefault(handler, Activity()).add(activity)
        summary.queues.setdefault(queue, Activity()).add(activity)
        summary.queue_handlers.setdefault(queue, {})[handler] = activity
    return summary


def _by_status(tallies: Iterable[Tally]) -> dict[JobStatus, int]:
    rows = list(tallies)
    return {status: max(sum(getattr(row, status, 0) for row in rows), 0) for status in JobStatus}
