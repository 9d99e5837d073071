"""Cancelling workflows: at once, or gracefully, so that their code can compensate."""

from collections.abc import Collection, Sequence

from queuety_async.definitions.options import read_options_leniently
from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import Step, WorkflowRow, among, at_least, at_most
from queuety_async.transitions.races import MAX_ENTRIES
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.unit import RACING, AlarmKind, UnitOfWork
from queuety_async.transitions.waits import latest_step, wait_on

_CHILDREN_AT_ONCE = 2000
_WORKFLOWS_AT_ONCE = 100  # a graceful cancel takes several statements for each
_CANCELLED = JobStatus.CANCELLED.value


async def cancel_gracefully(
    unit: UnitOfWork,
    jobs: Sequence[JobState],
    note: str | None = None,
    workflows: Collection[int] = (),
) -> None:
    """Cancel these jobs. The workflows among them that have begun wake to `WorkflowCancelled`.

    `workflows` are known to be such, though they may have been dispatched by name.
    """
    flows = {flow.id: flow for flow in await unit.lock_workflows([job.id for job in jobs])}
    changed = []
    for job in jobs:
        is_workflow = job.id in workflows or read_options_leniently(job.options).workflow
        if is_workflow and job.started_at is not None:
            flows.setdefault(job.id, WorkflowRow(job.id))
        if (flow := flows.get(job.id)) is None:
            unit.cancel(job, note)
        elif flow.cancel_at is None and job.status in (JobStatus.PENDING, JobStatus.PROCESSING):
            await _raise_at_its_step(unit, job, flow)
            changed.append(flow)
    await unit.tx.put(changed)


async def cancel_children(unit: UnitOfWork) -> None:
    """Cancel a batch of the open children of cancelled workflows. An alarm brings the rest."""
    cursors, unit.cancelled_waiters = unit.cancelled_waiters, {}
    flows = await unit.tx.find(WorkflowRow, among("id", cursors)) if cursors else []
    statuses = await unit.statuses([flow.id for flow in flows])
    for flow in flows:
        is_graceful = statuses.get(flow.id, _CANCELLED) != _CANCELLED
        if is_graceful and flow.cancel_at != flow.steps - 1:
            continue  # it has been retried, or has gone on to compensate
        allowance = max(_CHILDREN_AT_ONCE - len(unit.jobs), 0)
        found = await _children(unit, flow, cursors[flow.id] * is_graceful, allowance + 1)
        if is_graceful and any(read_options_leniently(job.options).depth for job in found):
            allowance = min(allowance, _WORKFLOWS_AT_ONCE)
        # Workers are claiming and completing them, so some are locked at any moment.
        children = await unit.load([job.id for job in found[:allowance]], skip_locked=True)
        note = f"its workflow, job {flow.id}, was cancelled"
        if is_graceful:
            await cancel_gracefully(unit, list(children.values()), note)
        else:
            for child in children.values():
                unit.cancel(child, note)
        if left := [job.id for job in found if job.id not in children]:
            unit.unfinished_workflows[flow.id] = min(left)
            unit.set_alarm(AlarmKind.CHILDREN, str(flow.id), unit.now, min(left))


async def gracefully_cancelled(unit: UnitOfWork, ids: Collection[int]) -> set[int]:
    flows = await unit.tx.find(WorkflowRow, among("id", ids)) if ids else []
    return {flow.id for flow in flows if flow.cancel_at is not None}


async def _raise_at_its_step(unit: UnitOfWork, job: JobState, flow: WorkflowRow) -> None:
    job.watched = True  # so that its end is seen, even if it takes no more steps
    job.attempts = int(job.status == JobStatus.PROCESSING)  # compensating has all the tries
    if job.need == RACING or (job.blockers and job.stage == Stage.WAITING):
        flow.cancel_at, unit.cancelled_waiters[job.id] = flow.steps - 1, 0
        if job.need == RACING:
            await _end_timers(unit, job, await latest_step(unit, job.id))
        return
    is_waiting = job.stage in (Stage.WAITING, Stage.SCHEDULED) and not job.blockers
    if job.started_at == flow.asked_in:  # its wait may be over, but it has not woken
        flow.cancel_at = flow.steps - 1
        if is_waiting:
            rows = await latest_step(unit, job.id, limit=1)
            await _end_timers(unit, job, [row for row in rows if row.status is None])
        return
    # It is between steps, or in one of its own. The marker keeps that one from being recorded.
    flow.cancel_at, flow.steps, flow.fan_out = flow.steps, flow.steps + 1, 0
    marker = Step(job.id, flow.cancel_at, 0, StepKind.CANCEL.value, "", status=_CANCELLED)
    marker.began_at = unit.now
    await unit.tx.put([marker])
    if job.status == JobStatus.PROCESSING:
        unit.interrupt(job)
    elif is_waiting:
        wait_on(unit, job, [])


async def _end_timers(unit: UnitOfWork, workflow: JobState, rows: Sequence[Step]) -> None:
    timers = [row for row in rows if row.job_id is None]
    for row in timers:
        row.status = _CANCELLED
    await unit.tx.put(timers)
    wait_on(unit, workflow, rows)


async def _children(
    unit: UnitOfWork, flow: WorkflowRow, from_id: int, limit: int
) -> list[JobState]:
    """Return the unfinished children of its latest step. Older ones were dispatched by its code."""
    latest = among("workflow_id", [flow.id]), among("number", [flow.steps - 1])
    first = await unit.tx.find(Step, *latest, at_most("slot", MAX_ENTRIES))
    if not (ids := [row.job_id for row in first if row.job_id is not None]):
        return []
    found = await unit.tx.find(
        JobState,
        among("parent_id", [flow.id]),
        at_least("id", max(from_id, min(ids))),
        among("watched", [True]),
        among("status", [JobStatus.PENDING.value, JobStatus.PROCESSING.value]),
        limit=limit,
    )
    return [job for job in found if job.id not in unit.endings]
