"""Workflows' bookkeeping: a step is opened in the commit that suspends its workflow, so it is
taken exactly once, and closed by the end of its child or by its signal.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from queuety_async import codec
from queuety_async.errors import AttemptError, BudgetExceeded, JobNotFound
from queuety_async.inserts.enqueue import enqueue
from queuety_async.storage.jobs import JobState, JobStatus
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import FanOutProgress, Step, WorkflowRow, among
from queuety_async.transitions import races
from queuety_async.transitions.failures import attempt_error
from queuety_async.transitions.reports import StepKind, StepRequest
from queuety_async.transitions.unit import RACING, UnitOfWork
from queuety_async.transitions.waits import take_signal, wait_on

OVER_BUDGET = "over budget"
REFUSED = "refused"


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
    # These ask for a number that is taken, as by a graceful cancel that came while they ran.
    late = {j.id for j, r in requests if j.id in flows and r.number < flows[j.id].steps}
    for job_id in late:
        wait_on(unit, unit.jobs[job_id], [])
    requests = [(job, request) for job, request in requests if job.id not in late]
    for job, request in requests:
        flow = flows.setdefault(job.id, WorkflowRow(job.id))
        flow.budget, flow.steps = request.budget, request.number + 1
        flow.fan_out, flow.asked_in = len(request.children), job.started_at

    # Children that nothing can refuse are inserted together, whoever's they are.
    plain = [request.children for _, request in requests if _is_plain(request)]
    plain_ids = iter(await enqueue(tx, [child for children in plain for child in children]))
    await tx.put(list(flows.values()))
    steps, progress = [], []
    for job, request in requests:
        if request.kind is StepKind.RACE:
            await _open_race(unit, job, request)
            continue
        if request.kind in (StepKind.SLEEP, StepKind.SIGNAL):
            own = [await _timer_step(unit, job, request)]
        elif _is_plain(request):
            own = _child_steps(job, request, [next(plain_ids) for _ in request.children])
        else:
            own = await _checked_child_steps(unit, job, request)
        own[0].began_at = unit.now
        wait_on(unit, job, own)
        steps += own
        if request.kind is StepKind.RUN_ALL and job.blockers:
            progress.append(FanOutProgress(job.id, 0, job.blockers, None))
    await tx.put(steps)
    await tx.put(progress)


async def open_budget(tx: Transaction, workflow_id: int, budget: int) -> None:
    """Store a budget before a workflow's first step, which may dispatch jobs under it."""
    own = among("id", [workflow_id])
    if await tx.load(own) and not await tx.find(WorkflowRow, own):
        await tx.put([WorkflowRow(workflow_id, budget)])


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

    workflows = await unit.load({step.workflow_id for step in steps})
    racing = {id for id, workflow in workflows.items() if workflow.need == RACING}
    for step in sorted(steps, key=lambda step: step.slot) if racing else ():
        if step.workflow_id in racing and workflows[step.workflow_id].need == RACING:
            await races.finish(unit, workflows[step.workflow_id], step)
    await unit.tx.put(steps := [step for step in steps if step.workflow_id not in racing])
    for workflow_id, closed in Counter(step.workflow_id for step in steps).items():
        if workflow_id in workflows:
            unit.unblock(workflows[workflow_id], closed)
    if fanned := {s.workflow_id for s in steps if s.kind == StepKind.RUN_ALL} & workflows.keys():
        await unit.tx.put(
            [
                FanOutProgress(f.id, f.fan_out - workflows[f.id].blockers, f.fan_out, None)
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


def _is_plain(request: StepRequest) -> bool:
    return request.kind is not StepKind.RACE and all(
        child.is_independent for child in request.children
    )


async def _timer_step(unit: UnitOfWork, job: JobState, request: StepRequest) -> Step:
    until = None if request.duration is None else unit.now + request.duration
    step = Step(job.id, request.number, 0, request.kind.value, request.signal, until=until)
    if request.signal and (early := await take_signal(unit, job.id, [request.signal])):
        step.status, step.value = JobStatus.COMPLETED.value, early.payload
    return step


async def _open_race(unit: UnitOfWork, job: JobState, request: StepRequest) -> None:
    """A signal that has come already wins before any child is dispatched."""
    names = [entry.signal for entry in request.entries if entry.signal]
    if early := await take_signal(unit, job.id, names):
        children = _child_steps(job, request, [None] * len(request.children))
        for child in children:
            child.status = races.LOST
    else:
        children = await _checked_child_steps(unit, job, request)
        if children and children[0].status is not None:
            wait_on(unit, job, children)
            return await unit.tx.put(children)
    await races.start_race(unit, job, races.race_rows(unit, job, request, children), early)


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


def _child_steps(job: JobState, request: StepRequest, ids: Sequence[int | None]) -> list[Step]:
    step = partial(Step, job.id, request.number, tolerant=int(request.is_tolerant))
    kind, children = request.kind.value, zip(request.children, request.identities, ids, strict=True)
    return [
        step(slot, kind, child.job.handler, identity, job_id)
        for slot, (child, identity, job_id) in enumerate(children)
    ]
