"""Ending a wait from outside: with a signal, or with `run_now`."""

from queuety_async.errors import InvalidState
from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import Signal, Step, among
from queuety_async.transitions import races
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.unit import RACING, UnitOfWork
from queuety_async.transitions.waits import latest_step, wait_on

MAX_EARLY_SIGNALS = 1000


async def deliver_signal(
    unit: UnitOfWork, workflow_id: int, name: str, payload: str, at_step: int | None
) -> None:
    tx = unit.tx
    workflow = (await unit.load([workflow_id])).get(workflow_id)
    rows = [] if workflow is None else await _open_rows(unit, workflow)
    step = next((row for row in rows if _awaits_signal(row, name)), None)
    if workflow and step and at_step in (None, step.number + 1):
        step.status, step.value = JobStatus.COMPLETED.value, payload
        if step.kind == StepKind.RACE:
            return await races.decide(unit, workflow, rows, step)
        wait_on(unit, workflow, [step])
        return await tx.put([step])
    if at_step is not None:
        instead = "".join(f": it is at step {s.number + 1}, {s.kind} {s.name}" for s in rows[:1])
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
    rows = await _open_rows(unit, job)
    for row in filter(_awaits_signal, rows):
        raise InvalidState(f"job {job.id} waits for the signal {row.name!r}: send it that")
    if job.stage == Stage.ORDERED:
        raise InvalidState(f"job {job.id} waits for the earlier jobs of its order key")
    if job.stage == Stage.WAITING:
        raise InvalidState(f"job {job.id} waits for other jobs, so it cannot run now")
    if job.need == RACING:
        return await races.finish(unit, job)
    if job.stage == Stage.SCHEDULED:
        unit.requeue(job, Stage.SCHEDULED, min(job.due_at, unit.now))
    for row in rows:
        row.until = unit.now
    await unit.tx.put(rows)


def _awaits_signal(row: Step, name: str | None = None) -> bool:
    if row.kind == StepKind.RACE:
        return races.awaits_signal(row, name)
    return row.kind == StepKind.SIGNAL and name in (None, row.name)


async def _open_rows(unit: UnitOfWork, job: JobState) -> list[Step]:
    """Return a row of the step that a workflow is waiting at, or all the rows of its race."""
    if job.need == RACING:
        return [] if races.is_overdue(unit, job) else await latest_step(unit, job.id)
    if job.stage not in (Stage.WAITING, Stage.SCHEDULED):
        return []
    rows = await latest_step(unit, job.id, limit=1)
    return [s for s in rows if s.status is None and (s.until is None or unit.now < s.until)]
