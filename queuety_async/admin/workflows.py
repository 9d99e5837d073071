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
from queuety_async.transitions.races import LOST
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.revival import REVIVABLE
from queuety_async.transitions.steps import OVER_BUDGET, REFUSED
from queuety_async.transitions.unit import RACING
from queuety_async.transitions.worker_info import live_workers


async def workflow(tx: Transaction, job_id: int) -> WorkflowRecord | None:
    summary = await summary_of(tx, job_id)
    ended_at = summary.finished_at
    if not (flows := await tx.find(WorkflowRow, among("id", [job_id]))):
        return None
    (flow,) = flows
    own, now = among("workflow_id", [job_id]), await tx.now()
    rows = sorted(await tx.find(Step, own), key=lambda step: (step.number, step.slot))
    steps = [
        _step_record(
            list(group), number == flow.steps - 1, ended_at or now, has_ended=bool(ended_at)
        )
        for number, group in groupby(rows, lambda step: step.number)
    ]
    if flow.cancel_at is not None and steps[flow.cancel_at].status != "waiting":
        steps[flow.cancel_at] = replace(steps[flow.cancel_at], status="cancelled", winner=None)
    elif summary.status == JobStatus.CANCELLED and steps and _was_cut_short(flow, rows):
        steps[-1] = replace(steps[-1], status="cancelled", winner=None)
    _insert_superseded(steps, await tx.find(SupersededStep, own))
    signals = sorted(await tx.find(Signal, own), key=lambda signal: signal.number)
    cancelled_at = None if flow.cancel_at is None else flow.cancel_at + 1
    unread = [signal.name for signal in signals]
    return WorkflowRecord(job_id, steps, flow.budget, flow.spent, unread, cancelled_at)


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
        if job.need == RACING:
            rows = sorted(await tx.find(Step, *latest), key=lambda row: row.slot)
            return f"waits for the first of {', '.join(map(_entry, rows))}"
        if flow.cancel_at == flow.steps - 1 and job.blockers:
            return f"waits for {job.blockers:,} of its child jobs to end"
        for step in await tx.find(Step, *latest, limit=1):
            until = step.until and _moment(step.until)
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
            replace(_step_record(list(group), False, 0), status="superseded")
            for _, group in groupby(of_retry, lambda row: row.number)
        ]
        later = (n for n, step in enumerate(steps) if step.number >= old[0].number)
        position = next(later, len(steps))
        steps[position:position] = old


def _was_cut_short(flow: WorkflowRow, rows: Sequence[Step]) -> bool:
    return any(r.number == flow.steps - 1 and r.status == JobStatus.CANCELLED for r in rows)


def _moment(time: float) -> str:
    return values.instant(time).isoformat(" ", "seconds")


def _entry(row: Step) -> str:
    if row.until is not None:
        return f"{row.entry} (a sleep until {_moment(row.until)})"
    return f"{row.entry} ({f'job {row.job_id}' if row.job_id else f'the signal {row.name!r}'})"


def _step_record(
    rows: Sequence[Step | SupersededStep], is_last: bool, now: float, *, has_ended: bool = False
) -> StepRecord:
    first, is_race = rows[0], rows[0].entry is not None
    running = [row for row in rows if row.status != LOST]
    failures = [row for row in rows if row.status in REVIVABLE]
    if (status := _status(running, is_last, now)) == "waiting" and has_ended:
        status = "cancelled"
    is_decided = is_race and len(running) == 1 and status in ("completed", "failed")
    times = [row.until for row in rows if row.until is not None]
    timers = [row for row in running if row.job_id is None and row.name]
    signals = [row for row in timers if is_race or row.kind == StepKind.SIGNAL]
    began_at = first.began_at if isinstance(first, Step) else None
    return StepRecord(
        number=first.number + 1,
        kind=first.kind,
        name=", ".join(row.entry or "" for row in rows) if is_race else first.name,
        status=status,
        size=len(rows),
        completed=sum(row.status == JobStatus.COMPLETED for row in rows),
        failed=len(failures),
        job_ids=[row.job_id for row in rows if row.job_id is not None][:20],
        until=values.instant(min(times)) if times else None,
        note=(failures or rows)[0].note,
        signals=[row.name for row in signals],
        winner=running[0].entry if is_decided else None,
        failed_job_ids=[row.job_id for row in failures[:20] if row.job_id is not None],
        carried=next((s.value[:500] for s in signals if isinstance(s, Step) and s.value), None),
        began_at=None if began_at is None else values.instant(began_at),
    )


def _status(rows: Sequence[Step | SupersededStep], is_last: bool, now: float) -> str:
    first, statuses = rows[0], {row.status for row in rows}
    if first.status is not None and first.status in (OVER_BUDGET, REFUSED):
        return first.status
    is_over = not is_last or (first.until is not None and first.until <= now)
    if first.kind in (StepKind.SLEEP, StepKind.SIGNAL) and first.status is None and is_over:
        return "completed" if first.kind == StepKind.SLEEP else "timed out"
    if None in statuses:
        return "waiting"
    if statuses == {JobStatus.COMPLETED} or (isinstance(first, Step) and first.tolerant):
        return "completed"
    return "failed" if JobStatus.BURIED in statuses or first.job_id else "cancelled"
