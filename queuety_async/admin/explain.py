"""Why a job is not running, in one sentence."""

from queuety_async import values
from queuety_async.admin.queries import summary_of
from queuety_async.admin.workflows import awaited_by
from queuety_async.limits.demands import UNFIT, Demand, describe, is_snooze, read_unfit
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Gate, Link, Pause, among
from queuety_async.transitions.worker_info import live_workers


async def explain(tx: Transaction, job_id: int) -> str:
    summary = await summary_of(tx, job_id)
    if summary.status != JobStatus.PENDING:
        (stored,) = await tx.jobs(JobQuery(1, ids=[job_id]))
        if summary.status == JobStatus.PROCESSING:
            return f"Job {job_id} is running its attempt {stored.attempts}."
        why = f" ({stored.note.splitlines()[0]})" if stored.note else ""
        return f"Job {job_id} is {summary.status}{why}."
    (job,) = await tx.find(JobState, among("id", [job_id]))
    now = await tx.now()
    reasons = [
        await _own_reason(tx, job, now),
        await _queue_reason(tx, job, now),
    ]
    if found := [reason for reason in reasons if reason]:
        return f"Job {job_id} {', and '.join(found)}."
    return f"Job {job_id} is ready, and waits for its turn on the queue {job.queue!r}."


async def _own_reason(tx: Transaction, job: JobState, now: float) -> str | None:
    if unmet := await _unmet_dependency(tx, job):
        return unmet
    waits = job.stage == Stage.WAITING or (job.stage == Stage.SCHEDULED and job.due_at > now)
    if waits and (awaited := await awaited_by(tx, job)):
        return awaited
    if job.stage == Stage.SCHEDULED and job.due_at > now:
        moment = values.instant(job.due_at).isoformat(" ", "seconds")
        return f"is due later, at {moment}, in {job.due_at - now:,.0f} s"
    if job.stage == Stage.UNSERVED and job.gate is not None and job.gate.startswith(UNFIT):
        return f"waits for a worker {read_unfit(job.gate)[1]}"
    if job.stage == Stage.UNRESOLVED:
        return "is unique, and waits for a worker to see whether it has a twin"
    if job.stage == Stage.PARKED and job.gate is not None:
        gate, *_ = await tx.usage([job.gate]) or [Gate(job.gate)]
        kept = f", and room kept for job {gate.kept_for}" if gate.kept_for else ""
        limit = Demand.remembered(job.gate, job.need).limit
        fullness = "" if is_snooze(job.gate) else f" ({gate.used} of {limit} in use{kept})"
        return f"is held by {describe(job.gate)}{fullness}"
    return None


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


async def _queue_reason(tx: Transaction, job: JobState, now: float) -> str | None:
    if await tx.find(Pause, among("queue", [job.queue])):
        return f"is on the queue {job.queue!r}, which is paused"
    serving = [m for m in (await live_workers(tx, now)).values() if m.serves(job.queue)]
    if not serving:
        return f"has no live worker for its queue {job.queue!r}"
    if not any(info.name_for(job.handler) for info in serving):
        return f"has no live worker for its handler {job.handler!r}"
    return None
