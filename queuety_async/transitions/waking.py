"""Ending a wait from outside: with a signal, or with `run_now`."""

from queuety_async.errors import InvalidState
from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import Signal, Step, among
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.steps import latest_step, wait_on
from queuety_async.transitions.unit import UnitOfWork

MAX_EARLY_SIGNALS = 1000


async def deliver_signal(
    unit: UnitOfWork, workflow_id: int, name: str, payload: str, at_step: int | None
) -> None:
    tx = unit.tx
    workflow = (await unit.load([workflow_id])).get(workflow_id)
    step = None if workflow is None else await _open_step(unit, workflow)
    is_awaited = step is not None and (step.kind, step.name) == (StepKind.SIGNAL, name)
    if workflow and step and is_awaited and at_step in (None, step.number + 1):
        step.status, step.value = JobStatus.COMPLETED.value, payload
        wait_on(unit, workflow, [step])
        return await tx.put([step])
    if at_step is not None:
        instead = f": it is at step {step.number + 1}, {step.kind} {step.name}" if step else ""
        raise InvalidState(
            f"workflow {workflow_id} is not waiting for the signal {name!r} at step {at_step}"
            + instead.rstrip()
        )
    early = await tx.find(Signal, among("workflow_id", [workflow_id]))
    if len(early) >= MAX_EARLY_SIGNALS:
        raise InvalidState(f"workflow {workflow_id} already has {len(early)} unread signals")
    number = max((signal.number for signal in early), default=0) + 1
    await tx.put([Signal(workflow_id, number, name, payload)])


async def run_now(unit: UnitOfWork, job: JobState) -> None:
    """End a pending job's delay, backoff or sleep."""
    step = await _open_step(unit, job)
    if step is not None and step.kind == StepKind.SIGNAL:
        raise InvalidState(f"job {job.id} waits for the signal {step.name!r}: send it that")
    if job.stage == Stage.ORDERED:
        raise InvalidState(f"job {job.id} waits for the earlier jobs of its order key")
    if job.stage == Stage.WAITING:
        raise InvalidState(f"job {job.id} waits for other jobs, so it cannot run now")
    if job.stage == Stage.SCHEDULED:
        unit.requeue(job, Stage.SCHEDULED, min(job.due_at, unit.now))
    if step is not None:
        step.until = unit.now
        await unit.tx.put([step])


async def _open_step(unit: UnitOfWork, job: JobState) -> Step | None:
    """Return a row of the step that a workflow is waiting at."""
    if job.stage in (Stage.WAITING, Stage.SCHEDULED):
        for step in await latest_step(unit, job.id, limit=1):
            if step.status is None and (step.until is None or unit.now < step.until):
                return step
    return None
