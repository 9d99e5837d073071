"""Workflows' bookkeeping: a step is opened in the commit that suspends its workflow, so it is
taken exactly once, and closed by the end of its child or by its signal.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from queuety_async import codec
from queuety_async.errors import AttemptError, BudgetExceeded, JobNotFound
from queuety_async.inserts.enqueue import enqueue
from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import ProgressReport, Signal, Step, WorkflowRow, among
from queuety_async.transitions.failures import attempt_error
from queuety_async.transitions.reports import StepKind, StepRequest
from queuety_async.transitions.unit import UnitOfWork

OVER_BUDGET = "over budget"
REFUSED = "refused"


async def open_steps(unit: UnitOfWork, requests: Sequence[tuple[JobState, StepRequest]]) -> None:
    if not requests:
        return
    tx = unit.tx
    flows = {
        f.id: f for f in await tx.lock(WorkflowRow, among("id", [job.id for job, _ in requests]))
    }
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
    workflows, unit.cancelled_waiters = unit.cancelled_waiters, []
    steps = await unit.tx.find(Step, among("workflow_id", workflows)) if workflows else []
    parents = {s.job_id: s.workflow_id for s in steps if s.status is None and s.job_id is not None}
    for child in (await unit.load(parents)).values():
        unit.cancel(child, f"its workflow, job {parents[child.id]}, was cancelled")


async def note_failed_steps(unit: UnitOfWork, failed_steps: Mapping[int, int]) -> None:
    flows = (
        await unit.tx.lock(WorkflowRow, among("id", failed_steps.keys())) if failed_steps else []
    )
    for flow in flows:
        flow.failed_step = failed_steps[flow.id]
    await unit.tx.put(flows)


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
        return _child_steps(job, request, await enqueue(unit.tx, request.children))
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
