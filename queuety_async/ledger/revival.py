"""Bringing buried and cancelled jobs back."""

from collections import Counter
from collections.abc import Collection, Sequence

from queuety_async.errors import InvalidState
from queuety_async.ledger.ledger import Ledger
from queuety_async.ledger.steps import latest_step, wait_on
from queuety_async.storage.jobs import JobQuery, JobState, JobStatus, Stage
from queuety_async.storage.records import Flow, Link, Step, among, at_least

REVIVABLE = (JobStatus.BURIED, JobStatus.CANCELLED)


class ChildStillStopping(InvalidState):
    """A workflow cannot be revived while the handler of a child that it cancelled is unwinding."""

    def __init__(self, job_id: int) -> None:
        super().__init__(job_id)
        self.job_id = job_id

    def __str__(self) -> str:
        return f"the workflow's child, job {self.job_id}, is cancelled but has not stopped yet"


async def revive(ledger: Ledger, ids: Collection[int]) -> int:
    """Make those of these jobs that are buried or cancelled pending. Give how many they were."""
    found = await ledger.tx.standings(ids)
    ended = {s.id: s for s in found if s.status in REVIVABLE and s.finished_at is not None}
    if not ended:
        return 0
    await ledger.tx.restore(list(ended))
    jobs = await ledger.load(ended)
    for standing in ended.values():
        ledger.count(standing.queue, standing.handler, standing.status, -1)
        ledger.count(standing.queue, standing.handler, JobStatus.PENDING, +1)
    await _mend_links(ledger, jobs)
    for flow in await ledger.tx.lock(Flow, among("id", ended.keys())):
        await _rewind(ledger, jobs[flow.id], flow, ended[flow.id].status)
    return len(ended)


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


async def _rewind(ledger: Ledger, workflow: JobState, flow: Flow, status: str) -> None:
    """A workflow resumes at the step whose error buried it, or that it was cancelled in."""
    if status == JobStatus.CANCELLED:
        steps = await latest_step(ledger, flow.id)
    elif (number := flow.failed_step) is not None:
        # What it did in answer to the error belongs to a path that it no longer takes.
        taken = await ledger.tx.take(
            Step, among("workflow_id", [flow.id]), at_least("number", number)
        )
        steps = [step for step in taken if step.number == number and step.job_id is not None]
        flow.steps, flow.fan_out = number + bool(steps), len(steps)
    else:
        return
    await _reopen(ledger, steps)
    if steps and all(step.status in REVIVABLE for step in steps):
        # Its children were all deleted, so nothing is repeated by taking the step afresh.
        flow.steps, steps = steps[0].number, []
        await ledger.tx.take(Step, among("workflow_id", [flow.id]), among("number", [flow.steps]))
    flow.failed_step = None
    flow.rewinds += 1
    await ledger.tx.put(steps)
    await ledger.tx.put([flow])
    wait_on(ledger, workflow, steps)


async def _reopen(ledger: Ledger, steps: Sequence[Step]) -> None:
    still_open = [step.job_id for step in steps if step.job_id and step.status is None]
    for child in (await ledger.load(still_open)).values():
        if child.status == JobStatus.CANCELLED:
            raise ChildStillStopping(child.id)
    failed = {step.job_id: step for step in steps if step.job_id and step.status in REVIVABLE}
    await revive(ledger, failed)
    unfinished = await ledger.load(failed)
    for job_id in unfinished:
        failed[job_id].status = failed[job_id].note = None
    if retried := list(failed.keys() - unfinished.keys()):  # by hand, and since completed
        for job in await ledger.tx.jobs(JobQuery(len(retried), ids=retried)):
            step = failed[job.id]
            step.status, step.value, step.note = job.status, job.result, job.note
