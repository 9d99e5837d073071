"""Inspecting workflows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from queuety_async import values
from queuety_async.admin.queries import summary_of
from queuety_async.admin.records import StepRecord, WorkflowRecord
from queuety_async.definitions.options import read_options_leniently
from queuety_async.runtime import Runtime
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Signal, Step, SupersededStep, WorkflowRow, among
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.revival import REVIVABLE
from queuety_async.transitions.steps import OVER_BUDGET, REFUSED
from queuety_async.transitions.worker_info import live_workers


async def workflow(tx: Transaction, job_id: int) -> WorkflowRecord | None:
    await summary_of(tx, job_id)
    if not (flows := await tx.find(WorkflowRow, among("id", [job_id]))):
        return None
    (flow,) = flows
    own, now = among("workflow_id", [job_id]), await tx.now()
    rows = sorted(await tx.find(Step, own), key=lambda step: (step.number, step.slot))
    steps = [
        _step_record(list(group), is_last=number == flow.steps - 1, now=now)
        for number, group in groupby(rows, lambda step: step.number)
    ]
    _insert_superseded(steps, await tx.find(SupersededStep, own))
    signals = sorted(await tx.find(Signal, own), key=lambda signal: signal.number)
    return WorkflowRecord(job_id, steps, flow.budget, flow.spent, [s.name for s in signals])


async def is_workflow(runtime: Runtime, tx: Transaction, job_id: int) -> bool | None:
    """Return None if neither the job's producer, this process nor a live worker has its code."""
    job = await summary_of(tx, job_id)
    if await tx.find(WorkflowRow, among("id", [job.id])):
        return True
    if (code := runtime.registry.find(job.handler)) is not None:
        return code.is_workflow
    (stored,) = await tx.jobs(JobQuery(1, ids=[job.id], cut_at=1))
    if read_options_leniently(stored.options).workflow:
        return True
    infos = (await live_workers(tx, await tx.now())).values()
    answers = [name in m.workflows for m in infos if (name := m.name_for(job.handler))]
    return any(answers) if answers else None


async def awaited_by(tx: Transaction, job: JobState) -> str | None:
    """What a suspended workflow waits for, to follow "Job 7"."""
    for flow in await tx.find(WorkflowRow, among("id", [job.id])):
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


def _insert_superseded(steps: list[StepRecord], rows: list[SupersededStep]) -> None:
    """Put what each retry superseded before the steps that took its place."""
    rows.sort(key=lambda row: (-row.rewind, row.number, row.slot))
    for _, of_retry in groupby(rows, lambda row: row.rewind):
        old = [
            replace(_step_record(list(group), is_last=False, now=0), status="superseded")
            for _, group in groupby(of_retry, lambda row: row.number)
        ]
        later = (n for n, step in enumerate(steps) if step.number >= old[0].number)
        position = next(later, len(steps))
        steps[position:position] = old


def _step_record(rows: Sequence[Step | SupersededStep], *, is_last: bool, now: float) -> StepRecord:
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
