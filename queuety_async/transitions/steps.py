"""Workflows' bookkeeping: a step is opened in the commit that suspends its workflow, so it is
taken exactly once, and closed by the end of its child or by its signal.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import msgspec

from queuety_async import codec
from queuety_async.errors import AttemptError, BudgetExceeded, JobNotFound
from queuety_async.inserts.enqueue import enqueue
from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import ProgressReport, Signal, Step, WorkflowRow, among
from queuety_async.transitions.failures import attempt_error
from queuety_async.transitions.reports import StepKind, StepRequest
from queuety_async.transitions.unit import AlarmKind, UnitOfWork

OVER_BUDGET = "over budget"
REFUSED = "refused"
_CHILDREN_AT_ONCE = 2000


async def open_steps(
    unit: UnitOfWork, requests: Sequence[tuple[JobState, StepRequest]], failed: Mapping[int, int]
) -> None:
    """Record the steps that workflows ask for, and the steps whose errors have buried others."""
    tx = unit.tx
    paying = {id for _, request in requests for child in request.children for id in child.budgets}
    ids = {job.id for job, _ in requests} | failed.keys()
    flows = {flow.id: flow for flow in await unit.lock_workflows(ids | paying) if flow.id in ids}
    for job_id in failed.keys() & flows.keys():
        flows[job_id].failed_step = failed[job_id]
    for job, request in requests:
        flow = flows.setdefault(job.id, WorkflowRow(job.id))
        flow.budget, flow.steps = request.budget, request.number + 1
        flow.fan_out = len(request.children)
    await tx.put(list(flows.values()))

    # Children that nothing can refuse are inserted together, whoever's they are.
    plain = [r.children for _, r in requests if all(child.is_plain for child in r.children)]
    plain_ids = iter(await enqueue(tx, [child for children in plain for child in children]))
    steps, progress = [], []
    for job, request in requests:
        if request.kind in (StepKind.SLEEP, StepKind.SIGNAL):
            own = [await _timer_step(unit, job, request)]
        elif all(child.is_plain for child in request.children):
            own = _child_steps(job, request, [next(plain_ids) for _ in request.children])
        else:
            own = await _checked_child_steps(unit, job, request)
        wait_on(unit, job, own)
        steps += own
        if request.kind is StepKind.RUN_ALL and job.blockers:
            progress.append(ProgressReport(job.id, 0, job.blockers, None))
    await tx.put(steps)
    await tx.put(progress)


def wait_on(unit: UnitOfWork, workflow: JobState, steps: Sequence[Step]) -> None:
    still_open = [step for step in steps if step.status is None]
    workflow.blockers = sum(step.job_id is not None for step in still_open)
    if not still_open:
        unit.requeue(workflow, Stage.READY, unit.now)
    elif (until := still_open[0].until) is not None:
        unit.requeue(workflow, Stage.SCHEDULED, until)
    else:
        unit.requeue(workflow, Stage.WAITING)


async def close_steps(unit: UnitOfWork) -> None:
    endings = {ending.id: ending for ending in unit.ended_children}
    unit.ended_children = []
    found = await unit.tx.find(Step, among("job_id", endings.keys())) if endings else []
    if not (steps := [step for step in found if step.status is None]):
        return
    for step in steps:
        ending = endings[step.job_id or 0]
        step.status, step.value, step.note = ending.status, ending.result, ending.note
    await record_errors(unit, steps)
    await unit.tx.put(steps)

    closed = Counter(step.workflow_id for step in steps)
    workflows = await unit.load(closed)
    for workflow in workflows.values():
        unit.unblock(workflow, closed[workflow.id])
    if fanned := {s.workflow_id for s in steps if s.kind == StepKind.RUN_ALL} & workflows.keys():
        await unit.tx.put(
            [
                ProgressReport(f.id, f.fan_out - workflows[f.id].blockers, f.fan_out, None)
                for f in await unit.tx.find(WorkflowRow, among("id", fanned))
            ]
        )


async def record_errors(unit: UnitOfWork, steps: Sequence[Step]) -> None:
    """Copy each failed child's last error to its step, so that every replay sees the same one."""
    failed = {step.job_id or 0: step for step in steps if step.status != JobStatus.COMPLETED}
    failures = await unit.last_failures(failed)
    for job_id in failed.keys() & failures.keys():
        failed[job_id].value = codec.encode(attempt_error(failures[job_id])).decode()


def error_of(step: Step) -> AttemptError | None:
    return None if step.value is None else msgspec.json.decode(step.value, type=AttemptError)


async def cancel_children(unit: UnitOfWork) -> None:
    """Cancel a batch of the open children of cancelled workflows. An alarm brings the rest."""
    workflows, unit.cancelled_waiters = unit.cancelled_waiters, []
    flows = await unit.tx.find(WorkflowRow, among("id", workflows)) if workflows else []
    for flow in flows:
        allowance = max(_CHILDREN_AT_ONCE - len(unit.jobs), 0)
        ids = await _pending_children(unit, flow.id, allowance + 1)
        # Workers are claiming and completing them, so some are locked at any moment.
        children = await unit.load(ids[:allowance], skip_locked=True)
        for child in children.values():
            unit.cancel(child, f"its workflow, job {flow.id}, was cancelled")
        if len(children) < len(ids):
            unit.unfinished_workflows.append(flow.id)
            unit.set_alarm(AlarmKind.CHILDREN, str(flow.id), unit.now)


async def resume_cancelling(unit: UnitOfWork, workflows: Collection[int]) -> None:
    statuses = await unit.statuses(workflows)
    retried = {id for id, status in statuses.items() if status != JobStatus.CANCELLED}
    unit.cancelled_waiters += {*workflows} - retried


async def _pending_children(unit: UnitOfWork, workflow_id: int, limit: int) -> list[int]:
    """Return unfinished steps. What its `failed` hook has dispatched is not watched."""
    statuses = among("status", [JobStatus.PENDING.value, JobStatus.PROCESSING.value])
    steps = among("parent_id", [workflow_id]), among("watched", [True])
    found = await unit.tx.find(JobState, *steps, statuses, limit=limit)
    return [job.id for job in found if job.id not in unit.endings]


async def latest_step(unit: UnitOfWork, workflow_id: int, limit: int | None = None) -> list[Step]:
    flows = await unit.tx.find(WorkflowRow, among("id", [workflow_id]))
    numbers = among("number", [flow.steps - 1 for flow in flows])
    return await unit.tx.find(Step, among("workflow_id", [workflow_id]), numbers, limit=limit)


async def _timer_step(unit: UnitOfWork, job: JobState, request: StepRequest) -> Step:
    until = None if request.duration is None else unit.now + request.duration
    step = Step(job.id, request.number, 0, request.kind.value, request.signal, until=until)
    if request.kind is StepKind.SIGNAL:
        own = among("workflow_id", [job.id])
        if early := await unit.tx.find(Signal, own, among("name", [request.signal])):
            first = min(early, key=lambda signal: signal.number)
            await unit.tx.take(Signal, own, among("number", [first.number]))
            step.status, step.value = JobStatus.COMPLETED.value, first.payload
    return step


async def _checked_child_steps(unit: UnitOfWork, job: JobState, request: StepRequest) -> list[Step]:
    """A refusal is recorded like a result, so that every replay meets it."""
    try:
        ids = await enqueue(unit.tx, request.children, order_keys=unit.order_keys)
        return _child_steps(job, request, ids)
    except (BudgetExceeded, JobNotFound) as error:
        step = Step(job.id, request.number, 0, request.kind.value, request.children[0].job.handler)
        step.status, step.note = OVER_BUDGET, str(error)
        if isinstance(error, JobNotFound):
            step.status, step.value = REFUSED, str(error.job_id)
        return [step]


def _child_steps(job: JobState, request: StepRequest, ids: Sequence[int]) -> list[Step]:
    kind, children = request.kind.value, zip(request.children, request.identities, ids, strict=True)
    return [
        Step(job.id, request.number, slot, kind, child.job.handler, identity, job_id)
        for slot, (child, identity, job_id) in enumerate(children)
    ]
