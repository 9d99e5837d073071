"""What needs an operator's attention. The dashboard, `status` and the metrics all show this."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import msgspec

from queuety_async import values
from queuety_async.admin import overview
from queuety_async.admin.records import (
    BlockedKey,
    Concern,
    DeadWorker,
    FairKey,
    Health,
    QueueRecord,
    WorkerRecord,
)
from queuety_async.admin.schedules import stopped_in_code
from queuety_async.runtime import Runtime
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Death, MetricsRow, among, at_least
from queuety_async.values import counted

KINDS = (
    *("no_worker", "unserved", "behind", "silent_worker", "dead_worker", "stalled_worker"),
    *("stuck_jobs", "stopped_schedules", "failing", "blocked_keys", "buried"),
)
FAIR_KEYS_AMONG = 200_000

_BEHIND_AFTER = 300
_DEATH_MATTERS_FOR = 3600
_MINUTES_LOOKED_AT, _MINUTES_JUDGED = (60, 1440), 5
_FEW_FAILURES = 5
_NAMED = 3


class _Outcomes(msgspec.Struct):
    outcomes: dict[str, int] = {}


async def health(runtime: Runtime, tx: Transaction) -> Health:
    now = await tx.now()
    queues, workers = await overview.queues(tx), await overview.workers(tx)
    deaths = sorted(await tx.find(Death), key=lambda death: -death.seen_at)
    concerns = [concern for queue in queues for concern in _of_queue(queue)]
    concerns += _of_workers(workers)
    if recent := [death for death in deaths if now - death.seen_at < _DEATH_MATTERS_FOR]:
        names = _listed([f"{death.host}:{death.pid}" for death in recent])
        text = f"{counted(len(recent), 'worker')} died in the last hour: {names}."
        concerns.append(Concern("dead_worker", text, {}, None))
    if stopped := await stopped_in_code(runtime, tx, now):
        text = f"No live worker declares {counted(len(stopped), 'schedule')}: {_listed(stopped)}."
        concerns.append(Concern("stopped_schedules", text, {}, None))
    concerns += await _failing(tx, now)
    if buried := sum(queue.counts[JobStatus.BURIED] for queue in queues):
        if keys := [key.key for key in await blocked_keys(tx, 100) if key.waiting]:
            text = f"Buried jobs hold up these order keys: {_listed(keys)}."
            concerns.append(Concern("blocked_keys", text, {}, None))
        text = f"{counted(buried, 'job')} failed for good and will not run again until retried."
        concerns.append(Concern("buried", text, {"status": "buried"}, None))
    dead = [DeadWorker(d.host, d.pid, values.instant(d.seen_at), d.jobs) for d in deaths]
    return Health(concerns, queues, workers, dead)


async def blocked_keys(tx: Transaction, limit: int) -> list[BlockedKey]:
    return [BlockedKey(*row) for row in await tx.blocked_keys(limit, 1000)]


async def fair_keys(tx: Transaction, limit: int) -> list[FairKey]:
    return [FairKey(*row) for row in await tx.fair_keys(limit, FAIR_KEYS_AMONG)]


def _of_queue(queue: QueueRecord) -> Iterator[Concern]:
    def concern(kind: str, text: str, **jobs: str) -> Concern:
        return Concern(kind, text, {"queue": queue.name, **jobs}, queue.name)

    name, pending = queue.name, queue.counts[JobStatus.PENDING]
    if not queue.workers and (pending or queue.counts[JobStatus.PROCESSING]):
        jobs = [counted(pending, "pending job")] * bool(pending)
        if held := queue.counts[JobStatus.PROCESSING]:
            jobs.append(f"{counted(held, 'job')} stuck with a worker that is gone")
        text = f"No live worker serves the queue {name!r}, which has {' and '.join(jobs)}."
        yield concern("no_worker", text)
    for handler in queue.unserved_handlers:
        if (wanted := queue.unserved_reasons.get(handler)) is not None:
            text = f"Jobs of {handler!r} on the queue {name!r} wait for a worker {wanted}."
            yield concern("unserved", text, status="pending", handler=handler)
        elif queue.workers:
            text = f"No live worker on the queue {name!r} has the handler {handler!r}."
            yield concern("unserved", text, status="pending", handler=handler)
    is_explained = queue.paused or queue.unserved_handlers
    if not is_explained and (wait := queue.oldest_wait or 0) >= _BEHIND_AFTER:
        text = f"The queue {name!r} is behind: a job has waited {values.spoken(wait)}."
        yield concern("behind", text, status="processing")


def _of_workers(workers: Sequence[WorkerRecord]) -> Iterator[Concern]:
    if silent := [f"{w.host}:{w.pid}" for w in workers if not w.alive]:
        has_rescuer = any(worker.alive and not worker.stalled for worker in workers)
        fate = (
            "A live worker will recover the jobs"
            if has_rescuer
            else "No worker is running to recover the jobs"
        )
        text = f"{counted(len(silent), 'worker')} stopped answering: {_listed(silent)}. {fate}."
        yield Concern("silent_worker", text, {}, None)
    for worker in workers:
        yield from (Concern(kind, text, {}, None) for kind, text in worker.troubles.items())


async def _failing(tx: Transaction, now: float) -> list[Concern]:
    """Judge each handler that has jobs left by its latest minutes, as a backoff may be long."""
    unfinished = {t.handler for t in await tx.counts() if t.pending > 0 or t.processing > 0}
    minutes: defaultdict[str, defaultdict[int, Counter[str]]]
    minutes = defaultdict(lambda: defaultdict(Counter))
    for span in _MINUTES_LOOKED_AT:
        if quiet := unfinished - minutes.keys():
            since = at_least("minute", int(now // 60) - span)
            rows = await tx.find(MetricsRow, since, among("handler", quiet))
            for row in sorted(rows, key=lambda row: -row.minute):
                if row.minute in (own := minutes[row.handler]) or len(own) < _MINUTES_JUDGED:
                    own[row.minute].update(msgspec.json.decode(row.data, type=_Outcomes).outcomes)
    concerns = []
    for handler, own in sorted(minutes.items()):
        only_fails = not any(each["completed"] or each["deferred"] for each in own.values())
        for outcomes in accumulate(own.values()):
            failed = outcomes["retried"] + outcomes["buried"]
            fine = outcomes["completed"] + outcomes["deferred"]
            if outcomes["retried"] and (only_fails or failed >= max(fine, _FEW_FAILURES)):
                text = f"{failed:,} of the last {failed + fine:,} attempts of {handler!r} failed."
                concerns.append(Concern("failing", text, {"handler": handler}, None))
                break
    return concerns


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")
