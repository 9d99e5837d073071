"""Bringing buried and cancelled jobs back."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from queuety_async.errors import InvalidState
from queuety_async.ledger.ledger import Ledger
from queuety_async.ledger.steps import latest_step, wait_on
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage, Standing
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Flow, Link, Step, SupersededStep, among, at_least

REVIVABLE = (JobStatus.BURIED, JobStatus.CANCELLED)


class ChildStillStopping(InvalidState):
    """A workflow cannot be revived while the handler of a child that it cancelled is unwinding."""

    def __init__(self, job_id: int) -> None:
        super().__init__(job_id)
        self.job_id = job_id

    def __str__(self) -> str:
        return f"the workflow's child, job {self.job_id}, is cancelled but has not stopped yet"


async def revive(ledger: Ledger, ids: Collection[int]) -> None:
    """Make those of these jobs that are buried or cancelled pending."""
    found = await ledger.tx.standings(ids)
    jobs = await _restore(ledger, [s for s in found if s.status in REVIVABLE and s.finished_at])
    for flow in await ledger.tx.lock(Flow, among("id", jobs.keys())) if jobs else ():
        await _resume(ledger, jobs[flow.id], flow)


async def revive_from(ledger: Ledger, workflow: Standing, first_step: int) -> None:
    """Make an ended workflow pending, to take its steps again from this one, counted from 1."""
    if not (flows := await ledger.tx.lock(Flow, among("id", [workflow.id]))):
        raise InvalidState(f"job {workflow.id} has taken no step, so retry it without from_step")
    if first_step > (flow := flows[0]).steps + 1:
        raise InvalidState(
            f"workflow {flow.id} has not reached step {first_step}: "
            f"from_step may be 1 to {flow.steps + 1}"
        )
    job = (await _restore(ledger, [workflow]))[flow.id]
    flow.failed_step = None
    if first_step > flow.steps:
        return await _resume(ledger, job, flow)
    await _check_stopped(ledger, await _supersede(ledger, flow, first_step - 1))
    await _wait_anew(ledger, job, flow, [])


async def rejoin_workflows(ledger: Ledger) -> None:
    """Have a workflow wait again for each revived child whose failure it has not yet seen."""
    steps = await ledger.tx.find(Step, among("job_id", ledger.revived.keys()))
    closed = [step for step in steps if step.status in REVIVABLE]
    workflows = await ledger.load({step.workflow_id for step in closed})
    flows = {f.id: f for f in await ledger.tx.find(Flow, among("id", workflows.keys()))}
    unseen = [s for s in closed if is_unseen(s, flows.get(s.workflow_id), workflows)]
    for step in unseen:
        step.status = step.value = step.note = None
        (workflow := workflows[step.workflow_id]).blockers += 1
        ledger.leave_line(workflow)
        ledger.requeue(workflow, Stage.WAITING)
    await ledger.tx.put(unseen)


def is_unseen(step: Step, flow: Flow | None, unfinished: Mapping[int, JobState]) -> bool:
    """Return whether the workflow has yet to wake to the end of this step."""
    workflow = unfinished.get(step.workflow_id)
    is_asleep = workflow is not None and workflow.worker_id is None
    return is_asleep and flow is not None and step.number == flow.steps - 1


async def compensation(tx: Transaction, flow: Flow) -> str | None:
    """Say why a plain retry is refused, if steps were completed in answer to the flow's error."""
    if flow.failed_step is None:
        return None
    later = await tx.find(
        Step, among("workflow_id", [flow.id]), at_least("number", flow.failed_step + 1)
    )
    if not (done := [step for step in later if step.status == JobStatus.COMPLETED]):
        return None
    first, failed = min(done, key=lambda step: step.number), flow.failed_step + 1
    return (
        f"workflow {flow.id} completed step {first.number + 1} ({first.name}) in answer to the "
        f"error of step {failed}, so earlier steps may have been undone. Retry job {flow.id} "
        f"with from_step: {failed} repeats the failed step, and a lower number earlier ones too"
    )


async def _restore(ledger: Ledger, ended: Sequence[Standing]) -> dict[int, JobState]:
    if not ended:
        return {}
    await ledger.tx.restore(ids := [standing.id for standing in ended])
    jobs = await ledger.load(ids)
    for standing in ended:
        ledger.revived[standing.id] = standing.status
        ledger.count(standing.queue, standing.handler, standing.status, -1)
        ledger.count(standing.queue, standing.handler, JobStatus.PENDING, +1)
    await _mend_links(ledger, jobs)
    return jobs


async def _mend_links(ledger: Ledger, jobs: dict[int, JobState]) -> None:
    links = await ledger.tx.find(Link, among("job_id", jobs.keys()))
    statuses = await ledger.statuses({link.needs_id for link in links})
    for link in links:
        if statuses.get(link.needs_id) == JobStatus.CANCELLED:
            raise InvalidState(
                f"job {link.job_id} waits for job {link.needs_id}, which is cancelled: "
                "retry that one first"
            )
    await ledger.tx.put([Link(link.job_id, link.needs_id) for link in links])
    for job_id, blockers in Counter(link.job_id for link in links).items():
        jobs[job_id].blockers = blockers
        ledger.requeue(jobs[job_id], Stage.SCHEDULED)


async def _resume(ledger: Ledger, workflow: JobState, flow: Flow) -> None:
    """A workflow resumes at the step whose error buried it, or that it was cancelled in."""
    if ledger.revived[flow.id] == JobStatus.CANCELLED:
        steps = await latest_step(ledger, flow.id)
    elif (number := flow.failed_step) is not None:
        if refusal := await compensation(ledger.tx, flow):
            raise InvalidState(refusal)
        await _supersede(ledger, flow, number + 1)
        steps = await latest_step(ledger, flow.id)
        if steps[0].job_id is None:  # a signal that timed out, or a step that was refused
            await _supersede(ledger, flow, number)
            steps = []
    else:
        return
    await _reopen(ledger, steps)
    if steps and all(step.status in REVIVABLE for step in steps):
        # Its children were all deleted, so nothing is repeated by taking the step afresh.
        await _supersede(ledger, flow, steps[0].number)
        steps = []
    await _wait_anew(ledger, workflow, flow, steps)


async def _wait_anew(ledger: Ledger, workflow: JobState, flow: Flow, steps: list[Step]) -> None:
    flow.failed_step, flow.fan_out = None, len(steps)
    flow.rewinds += 1
    await ledger.tx.put(steps)
    await ledger.tx.put([flow])
    wait_on(ledger, workflow, steps)


async def _supersede(ledger: Ledger, flow: Flow, number: int) -> list[Step]:
    """Move the steps from this number on out of the replay's way."""
    steps = await ledger.tx.take(Step, among("workflow_id", [flow.id]), at_least("number", number))
    flow.steps = min(flow.steps, number)
    kept = attrgetter(*SupersededStep.__struct_fields__[2:])
    await ledger.tx.put([SupersededStep(flow.id, flow.rewinds, *kept(step)) for step in steps])
    await ledger.tx.put([flow])
    return steps


async def _check_stopped(ledger: Ledger, steps: Sequence[Step]) -> None:
    still_open = [step.job_id for step in steps if step.job_id and step.status is None]
    for child in (await ledger.load(still_open)).values():
        if child.status == JobStatus.CANCELLED:
            raise ChildStillStopping(child.id)


async def _reopen(ledger: Ledger, steps: Sequence[Step]) -> None:
    await _check_stopped(ledger, steps)
    failed = {step.job_id: step for step in steps if step.job_id and step.status in REVIVABLE}
    await revive(ledger, failed)
    unfinished = await ledger.load(failed)
    for job_id in unfinished:
        failed[job_id].status = failed[job_id].value = failed[job_id].note = None
    if retried := list(failed.keys() - unfinished.keys()):  # by hand, and since completed
        for job in await ledger.tx.jobs(JobQuery(len(retried), ids=retried)):
            step = failed[job.id]
            step.status, step.value, step.note = job.status, job.result, job.note
