"""Looking at workflows."""

from itertools import groupby

from queuety_async import values
from queuety_async.admin.looking import standing_of
from queuety_async.admin.records import StepRecord, WorkflowRecord
from queuety_async.ledger.outcomes import StepKind
from queuety_async.ledger.revival import REVIVABLE
from queuety_async.ledger.steps import OVER_BUDGET, REFUSED
from queuety_async.storage.jobs import JobState, JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Flow, Signal, Step, among


async def workflow(tx: Transaction, job_id: int) -> WorkflowRecord | None:
    await standing_of(tx, job_id)
    for flow in await tx.find(Flow, among("id", [job_id])):
        own, now = among("workflow_id", [job_id]), await tx.now()
        rows = sorted(await tx.find(Step, own), key=lambda step: (step.number, step.slot))
        steps = [
            _step_record(list(group), is_last=number == flow.steps - 1, now=now)
            for number, group in groupby(rows, lambda step: step.number)
        ]
        signals = sorted(await tx.find(Signal, own), key=lambda signal: signal.number)
        return WorkflowRecord(job_id, steps, flow.budget, flow.spent, [s.name for s in signals])
    return None


async def awaited_by(tx: Transaction, job: JobState) -> str | None:
    """What a suspended workflow waits for, to follow "Job 7"."""
    for flow in await tx.find(Flow, among("id", [job.id])):
        latest = among("workflow_id", [job.id]), among("number", [flow.steps - 1])
        for step in await tx.find(Step, *latest, limit=1):
            until = step.until and values.instant(step.until).isoformat(" ", "seconds")
            if step.kind == StepKind.RUN_ALL and job.blockers:
                return f"waits for {job.blockers:,} of its {flow.fan_out:,} child jobs"
            if step.status is not None or (step.until or job.due_at) != job.due_at:
                return None  # the step is over, and this is a wait for a retry
            if step.kind == StepKind.SIGNAL:
                return f"waits for the signal {step.name!r}" + (f" until {until}" if until else "")
            if step.kind == StepKind.SLEEP:
                return f"sleeps until {until}"
            return f"waits for its child, job {step.job_id}"
    return None


def _step_record(rows: list[Step], *, is_last: bool, now: float) -> StepRecord:
    first = rows[0]
    failures = [row for row in rows if row.status in REVIVABLE]
    if first.status in (OVER_BUDGET, REFUSED):
        status = first.status
    elif first.job_id is None and first.status is None:
        over = not is_last or (first.until is not None and first.until <= now)
        ended = "completed" if first.kind == StepKind.SLEEP else "timed out"
        status = ended if over else "waiting"
    elif any(row.status is None for row in rows):
        status = "waiting"
    else:
        status = "failed" if failures else "completed"
    return StepRecord(
        number=first.number + 1,
        kind=first.kind,
        name=first.name,
        status=status,
        size=len(rows),
        completed=sum(row.status == JobStatus.COMPLETED for row in rows),
        failed=len(failures),
        job_ids=[row.job_id for row in rows[:20] if row.job_id is not None],
        until=None if first.until is None else values.instant(first.until),
        note=(failures or rows)[0].note,
    )
