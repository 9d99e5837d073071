"""Why a job is not running, in one sentence."""

from queuety_async import values
from queuety_async.admin.limits import frees_at
from queuety_async.admin.queries import summary_of
from queuety_async.admin.workflows import awaited_by
from queuety_async.definitions.options import DEBOUNCE, read_options_leniently
from queuety_async.limits.demands import UNFIT, Demand, is_snooze, read_holds, read_unfit
from queuety_async.limits.names import describe
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import (
    Gate,
    Key,
    Lease,
    Link,
    OrderKey,
    Pause,
    WorkflowRow,
    among,
    at_least,
)
from queuety_async.transitions.ordering import has_turn
from queuety_async.transitions.worker_info import read_info, read_trouble


async def explain(tx: Transaction, job_id: int) -> str:
    summary = await summary_of(tx, job_id)
    now = await tx.now()
    leases = await tx.find(Lease, at_least("expires_at", now))
    stuck = {id for lease in leases for id in read_trouble(lease).stuck_jobs}
    if summary.status != JobStatus.PENDING:
        (stored,) = await tx.jobs(JobQuery(1, ids=[job_id], cut_at=1))
        why = f" ({stored.note.splitlines()[0]})" if stored.note else ""
        if job_id in stuck and summary.finished_at is None:
            why = ", but its code cannot be stopped, and keeps its slots until it returns"
        elif summary.status == JobStatus.CANCELLED and summary.finished_at is None:
            why += ", but its code is still running"
        if summary.status == JobStatus.BURIED and await has_turn(tx, summary):
            why += f", and holds up its order key {summary.order_key!r}"
        if summary.status != JobStatus.PROCESSING:
            return f"Job {job_id} is {summary.status}{why}."
        if silence := await _silent_worker(tx, job_id, leases, now):
            return f"Job {job_id} was in its attempt {stored.attempts} {silence}."
        state = "should have ended" if why else "is running"
        return f"Job {job_id} {state} its attempt {stored.attempts}{why}."
    (job,) = await tx.find(JobState, among("id", [job_id]))
    reasons = [await _own_reason(tx, job, now, stuck), await _queue_reason(tx, job, leases)]
    is_cancelled = await tx.find(WorkflowRow, among("id", [job_id]), at_least("cancel_at", 0))
    cancelled = "is being cancelled, and " if is_cancelled else ""
    fair = "" if job.fair_key is None else f", under the fair key {job.fair_key!r}"
    ready = f"is ready, and waits for its turn on the queue {job.queue!r}{fair}"
    expiry = "" if job.expires_at is None else f"; it expires {_when(job.expires_at, now)}"
    return f"Job {job_id} {cancelled}{', and '.join(filter(None, reasons)) or ready}{expiry}."


async def _silent_worker(tx: Transaction, job_id: int, live: list[Lease], now: float) -> str | None:
    (job,) = await tx.find(JobState, among("id", [job_id]))
    if job.worker_id in {lease.id for lease in live}:
        return None
    fate = "a live worker will recover it" if live else "no worker is running to recover it"
    for lease in await tx.find(Lease, among("id", [job.worker_id or 0])):
        silence = values.spoken(now - lease.seen_at)
        return (
            f"on the worker {lease.host}:{lease.pid}, which has been silent for {silence}; {fate}"
        )
    return "on a worker whose record is gone; `recover` takes it back"


async def _own_reason(tx: Transaction, job: JobState, now: float, stuck: set[int]) -> str | None:
    if job.stage == Stage.ORDERED:
        return await _order_reason(tx, job.order_key or "")
    if unmet := await _unmet_dependency(tx, job):
        return unmet
    waits = job.stage == Stage.WAITING or (job.stage == Stage.SCHEDULED and job.due_at > now)
    if waits and (awaited := await awaited_by(tx, job)):
        for child in await tx.find(JobState, among("parent_id", [job.id]), limit=1):
            if child.stage == Stage.ORDERED:
                awaited += f"; job {child.id} {await _order_reason(tx, child.order_key or '')}"
        return awaited
    if job.stage == Stage.SCHEDULED and job.due_at > now:
        return f"{await _why_later(tx, job)} {_when(job.due_at, now)}"
    if job.stage == Stage.UNSERVED and job.gate is not None and job.gate.startswith(UNFIT):
        return f"waits for a worker {read_unfit(job.gate)[1]}"
    if job.stage == Stage.UNRESOLVED:
        return "waits for a worker to see whether its key has a duplicate or an earlier job"
    if job.stage == Stage.PARKED and job.gate is not None:
        gate, *_ = await tx.usage([job.gate]) or [Gate(job.gate)]
        kept = f", and room kept for job {gate.kept_for}" if gate.kept_for else ""
        for holder in await tx.find(JobState, among("id", stuck)):
            if job.gate in read_holds(holder.holds or "{}"):
                kept = f", some by job {holder.id}, which cannot be stopped"
        need = Demand.remembered(job.gate, job.need)
        limit = gate.limit(need.limit)
        kept += "" if gate.override is None else ", as an operator has set it"
        kept += f"; it needs {need.units}" if need.units > 1 else ""
        fullness = "" if is_snooze(job.gate) else f" ({gate.used} of {limit} in use{kept})"
        frees = "ends" if is_snooze(job.gate) else "next frees units"
        times = (await frees_at(tx, [gate])).values()
        until = "".join(f", which {frees} {_when(moment, now)}" for moment in times)
        return f"is held by {describe(job.gate)}{fullness}{until}"
    return None


async def _why_later(tx: Transaction, job: JobState) -> str:
    if (rule := read_options_leniently(job.options).merge) is None or job.started_at is not None:
        return "is due later,"
    if rule.kind == DEBOUNCE:
        return "is debounced, and unless it is dispatched again runs"
    items = sum(key.items for key in await tx.find(Key, among("job_id", [job.id])))
    return f"has collected {items:,} of {rule.size:,} items, and unless it fills up runs"


async def _order_reason(tx: Transaction, order_key: str) -> str:
    keys = await tx.find(OrderKey, among("name", [order_key]))
    reason = f"waits for the earlier jobs of its order key {order_key!r}"
    for first in await tx.summaries([key.job_id for key in keys if key.job_id]):
        reason += f", starting with job {first.id}, which is {first.status}"
        reason += " and must be retried, cancelled or deleted" if first.finished_at else ""
    return reason


def _when(moment: float, now: float) -> str:
    exact = values.instant(moment).isoformat(" ", "seconds")
    return f"at {exact}, in {values.spoken(max(moment - now, 0))}"


async def _unmet_dependency(tx: Transaction, job: JobState) -> str | None:
    links = await tx.find(Link, among("job_id", [job.id]), limit=1000)
    statuses = {s.id: s.status for s in await tx.summaries([link.needs_id for link in links])}
    unmet = [(link.needs_id, statuses.get(link.needs_id, "gone")) for link in links]
    unmet = [(parent, status) for parent, status in unmet if status != JobStatus.COMPLETED]
    if not unmet:
        return None
    unfinished = (JobStatus.PENDING, JobStatus.PROCESSING)
    parent, status = min(unmet, key=lambda pair: (pair[1] in unfinished, pair[0]))
    advice = {
        JobStatus.BURIED.value: " and must be retried first",
        JobStatus.CANCELLED.value: ", so it will be cancelled too",
        "gone": ", so it will be cancelled",
    }.get(status, "")
    others = f" (and for {len(unmet) - 1} more)" if len(unmet) > 1 else ""
    return f"waits for its dependency, job {parent}{others}, which is {status}{advice}"


async def _queue_reason(tx: Transaction, job: JobState, leases: list[Lease]) -> str | None:
    if await tx.find(Pause, among("queue", [job.queue])):
        return f"is on the queue {job.queue!r}, which is paused"
    if not (serving := [lease for lease in leases if read_info(lease).serves(job.queue)]):
        return f"has no live worker for its queue {job.queue!r}"
    if not (able := [lease for lease in serving if read_info(lease).name_for(job.handler)]):
        return f"has no live worker for its handler {job.handler!r}"
    if all(stalls := [read_trouble(lease).stall for lease in able]):
        return f"has only stalled workers, such as {able[0].host}:{able[0].pid}: {stalls[0]}"
    return None
