"""Bringing buried and cancelled jobs back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from queuety_async.errors import Contended, InvalidState
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, JobSummary, Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Link, Step, SupersededStep, WorkflowRow, among, at_least
from queuety_async.transitions.ordering import rejoin_order, without_overlap
from queuety_async.transitions.races import LOST
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.unit import UnitOfWork
from queuety_async.transitions.waits import latest_step, wait_on

REVIVABLE = (JobStatus.BURIED, JobStatus.CANCELLED)


class ChildStillStopping(InvalidState):
    """A workflow cannot be revived while the handler of a child that it cancelled is unwinding."""

    def __init__(self, job_id: int) -> None:
        super().__init__(job_id)
        self.job_id = job_id

    def __str__(self) -> str:
        return f"the workflow's child, job {self.job_id}, is cancelled but has not stopped yet"


async def revive(unit: UnitOfWork, ids: Collection[int]) -> None:
    """Make those of these jobs that are buried or cancelled pending."""
    found = await unit.tx.summaries(ids)
    jobs = await _restore(unit, [s for s in found if s.status in REVIVABLE and s.finished_at])
    for flow in await unit.lock_workflows(jobs.keys()):
        await _resume(unit, jobs[flow.id], flow)


async def revive_from(unit: UnitOfWork, workflow: JobSummary, first_step: int) -> None:
    """Make an ended workflow pending, to take its steps again from this one, counted from 1."""
    if not (flows := await unit.lock_workflows([workflow.id])):
        raise InvalidState(f"job {workflow.id} has taken no step, so retry it without from_step")
    if first_step > (flow := flows[0]).steps + 1:
        raise InvalidState(
            f"workflow {flow.id} has not reached step {first_step}: "
            f"from_step may be 1 to {flow.steps + 1}"
        )
    if (job := (await _restore(unit, [workflow])).get(flow.id)) is None:
        return
    flow.failed_step = None
    if first_step > flow.steps:
        return await _resume(unit, job, flow, stays_cancelled=True)
    await _check_stopped(unit, await _supersede(unit, flow, first_step - 1))
    await _wait_anew(unit, job, flow, [])


async def rejoin_workflows(unit: UnitOfWork) -> None:
    """Have a workflow wait again for each revived child whose failure it has not yet seen."""
    steps = await unit.tx.find(Step, among("job_id", unit.revived.keys()))
    closed = [step for step in steps if step.status in REVIVABLE]
    workflows = await unit.load({step.workflow_id for step in closed})
    flows = {f.id: f for f in await unit.tx.find(WorkflowRow, among("id", workflows.keys()))}
    unseen = [s for s in closed if is_unseen(s, flows.get(s.workflow_id), workflows)]
    for step in unseen:
        step.status = step.value = step.note = None
        (workflow := workflows[step.workflow_id]).blockers += 1
        unit.leave_line(workflow)
        unit.requeue(workflow, Stage.WAITING)
    await unit.tx.put(unseen)


def is_unseen(step: Step, flow: WorkflowRow | None, unfinished: Mapping[int, JobState]) -> bool:
    """Return whether the workflow has yet to wake to the end of this step."""
    workflow = unfinished.get(step.workflow_id)
    is_asleep = workflow is not None and workflow.worker_id is None
    is_latest = flow is not None and step.number == flow.steps - 1
    return is_asleep and is_latest and step.kind != StepKind.RACE  # a race is decided only once


async def compensation(tx: Transaction, flow: WorkflowRow) -> str | None:
    """Say why a plain retry is refused, if steps were completed in answer to the flow's error."""
    if flow.failed_step is None:
        return None
    later = await tx.find(
        Step, among("workflow_id", [flow.id]), at_least("number", flow.failed_step + 1)
    )
    if not (done := [step for step in later if await _has_effects(tx, step)]):
        return None
    first, failed = min(done, key=lambda step: step.number), flow.failed_step + 1
    cause = "its cancellation at" if flow.failed_step == flow.cancel_at else "the error of"
    return (
        f"workflow {flow.id} took step {first.number + 1} ({first.name}) in answer to {cause} "
        f"step {failed}, so earlier steps may have been undone. Retry job {flow.id} "
        f"with from_step: {failed} repeats the failed step, and a lower number earlier ones too"
    )


async def _has_effects(tx: Transaction, step: Step) -> bool:
    """Return whether it completed, or is a workflow that completed a step before it failed."""
    if step.status == JobStatus.COMPLETED or step.job_id is None:
        return step.status == JobStatus.COMPLETED and step.kind != StepKind.PATCH
    for inner in await tx.find(Step, among("workflow_id", [step.job_id])):
        if await _has_effects(tx, inner):
            return True
    return False


async def _restore(unit: UnitOfWork, ended: Sequence[JobSummary]) -> dict[int, JobState]:
    if not (ended := await without_overlap(unit, ended)):
        return {}
    await unit.tx.restore(ids := [summary.id for summary in ended])
    jobs = await unit.load(ids)
    for summary in ended:
        unit.revived[summary.id] = summary.status
        unit.count(summary.queue, summary.handler, summary.status, -1)
        unit.count(summary.queue, summary.handler, JobStatus.PENDING, +1)
    await _mend_links(unit, jobs)
    await rejoin_order(unit, jobs.values())
    return jobs


async def _mend_links(unit: UnitOfWork, jobs: dict[int, JobState]) -> None:
    links = await unit.tx.find(Link, among("job_id", jobs.keys()))
    statuses = await unit.statuses({link.needs_id for link in links})
    for link in links:
        if statuses.get(link.needs_id) == JobStatus.CANCELLED:
            raise InvalidState(
                f"job {link.job_id} waits for job {link.needs_id}, which is cancelled: "
                "retry that one first"
            )
    await unit.tx.put([Link(link.job_id, link.needs_id) for link in links])
    for job_id, blockers in Counter(link.job_id for link in links).items():
        jobs[job_id].blockers = blockers
        unit.requeue(jobs[job_id], Stage.SCHEDULED)


async def _resume(
    unit: UnitOfWork, workflow: JobState, flow: WorkflowRow, *, stays_cancelled: bool = False
) -> None:
    """A workflow resumes at the step whose error buried it, or that it was cancelled in."""
    was_cancelled = unit.revived[flow.id] == JobStatus.CANCELLED
    if undoes_cancel := was_cancelled and flow.cancel_at is not None and not stays_cancelled:
        flow.failed_step = flow.cancel_at
    if was_cancelled and not undoes_cancel:
        was_waiting = workflow.started_at == flow.asked_in and flow.cancel_at != flow.steps - 1
        steps = await latest_step(unit, flow.id) if was_waiting else []
    elif (number := flow.failed_step) is not None:
        if refusal := await compensation(unit.tx, flow):
            raise InvalidState(refusal)
        flow.cancel_at = None if undoes_cancel else flow.cancel_at
        await _check_stopped(unit, await _supersede(unit, flow, number + 1))
        steps = await latest_step(unit, flow.id)
        is_kept = steps[0].status == JobStatus.COMPLETED or steps[0].kind == StepKind.RACE
        if steps[0].job_id is None and not is_kept:  # it has no children to retry
            await _check_stopped(unit, await _supersede(unit, flow, number))
            steps = []
    else:
        return
    if steps and steps[0].kind == StepKind.RACE:
        if [step.status for step in steps if step.status != LOST] != [JobStatus.COMPLETED]:
            await _check_stopped(unit, await _supersede(unit, flow, steps[0].number))
        steps = []
    await _reopen(unit, steps)
    if steps and all(step.status in REVIVABLE for step in steps):
        # Its children were all deleted, so nothing is repeated by taking the step afresh.
        await _supersede(unit, flow, steps[0].number)
        steps = []
    await _wait_anew(unit, workflow, flow, steps)


async def _wait_anew(
    unit: UnitOfWork, workflow: JobState, flow: WorkflowRow, steps: list[Step]
) -> None:
    flow.failed_step, flow.fan_out = None, len(steps)
    flow.rewinds += 1
    flow.asked_in = workflow.started_at if steps else None
    await unit.tx.put(steps)
    await unit.tx.put([flow])
    wait_on(unit, workflow, steps)


async def _supersede(unit: UnitOfWork, flow: WorkflowRow, number: int) -> list[Step]:
    """Move the steps from this number on out of the replay's way."""
    steps = await unit.tx.take(Step, among("workflow_id", [flow.id]), at_least("number", number))
    flow.steps = min(flow.steps, number)
    if flow.cancel_at is not None and number <= flow.cancel_at:
        flow.cancel_at = None
    kept = attrgetter(*SupersededStep.__struct_fields__[2:])
    await unit.tx.put([SupersededStep(flow.id, flow.rewinds, *kept(step)) for step in steps])
    await unit.tx.put([flow])
    return steps


async def _check_stopped(unit: UnitOfWork, steps: Sequence[Step]) -> None:
    still_open = [step.job_id for step in steps if step.job_id and step.status is None]
    children = await unit.load(still_open)
    if len(children) < len(still_open) and await unit.tx.summaries({*still_open} - children.keys()):
        raise Contended("a child of the workflow has just ended")
    for child in children.values():
        if child.status == JobStatus.CANCELLED:
            raise ChildStillStopping(child.id)


async def _reopen(unit: UnitOfWork, steps: Sequence[Step]) -> None:
    await _check_stopped(unit, steps)
    failed = {step.job_id: step for step in steps if step.job_id and step.status in REVIVABLE}
    await revive(unit, failed)
    unfinished = await unit.load(failed)
    for job_id in unfinished:
        failed[job_id].status = failed[job_id].value = failed[job_id].note = None
    if retried := list(failed.keys() - unfinished.keys()):  # by hand, and since completed
        for job in await unit.tx.jobs(JobQuery(len(retried), ids=retried)):
            step = failed[job.id]
            step.status, step.value, step.note = job.status, job.result, job.note
