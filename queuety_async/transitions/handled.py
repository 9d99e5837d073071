"""Failures that a workflow has dealt with. Retrying such a job would act behind its back."""

from collections.abc import Collection

from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Step, SupersededStep, WorkflowRow, among
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.revival import compensation, is_unseen
from queuety_async.transitions.unit import UnitOfWork


async def handled_failures(unit: UnitOfWork, ids: Collection[int]) -> set[int]:
    """Return those of these buried jobs that `retry_buried` must leave alone."""
    if not ids:
        return set()
    tx = unit.tx
    handled = await _compensated(unit, ids)
    handled.update(row.job_id or 0 for row in await tx.find(SupersededStep, among("job_id", ids)))
    if not (steps := await tx.find(Step, among("job_id", ids))):
        return handled
    parents = {step.workflow_id for step in steps}
    flows = {flow.id: flow for flow in await tx.find(WorkflowRow, among("id", parents))}
    unfinished = await unit.load(parents)
    # A child whose error buried its workflow shares that workflow's fate.
    buried = {id for id, flow in flows.items() if flow.failed_step is not None}
    retryable = buried - await handled_failures(unit, buried)
    for step in steps:
        flow = flows.get(step.workflow_id)
        buried_it = flow is not None and flow.id in retryable and flow.failed_step == step.number
        if step.kind == StepKind.RACE or not (buried_it or is_unseen(step, flow, unfinished)):
            handled.add(step.job_id or 0)
    return handled


async def what_will_not_follow(unit: UnitOfWork, job_id: int) -> str | None:
    """For a child that has just been revived: say so if its workflow is not waiting for it."""
    own = among("job_id", [job_id])
    rows: list[Step | SupersededStep] = [
        *(step for step in await unit.tx.find(Step, own) if step.status is not None),
        *await unit.tx.find(SupersededStep, own),
    ]
    for row in rows:
        workflow = f"its workflow, job {row.workflow_id}"
        for flow in await unit.tx.find(WorkflowRow, among("id", [row.workflow_id])):
            if isinstance(row, Step) and flow.failed_step == row.number:
                return f"Job {job_id} will run again, but {workflow}, stays buried until retried."
        return (
            f"Job {job_id} will run again on its own: {workflow}, is no longer waiting for it, so "
            "it will not see the result, and none of its steps will follow."
        )
    return None


async def _compensated(unit: UnitOfWork, ids: Collection[int]) -> set[int]:
    """Return the workflows that compensated for their error, or whose failed children did."""
    found = set()
    for flow in await unit.tx.find(WorkflowRow, among("id", ids)) if ids else ():
        if flow.failed_step is not None:
            failed = await unit.tx.find(
                Step,
                among("workflow_id", [flow.id]),
                among("number", [flow.failed_step]),
                among("status", [JobStatus.BURIED.value]),
            )
            children = [step.job_id or 0 for step in failed]
            if await compensation(unit.tx, flow) or await _compensated(unit, children):
                found.add(flow.id)
    return found
