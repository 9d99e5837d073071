"""What a suspended workflow waits for, and the signals that have come before it asked."""

from collections.abc import Collection, Sequence

from queuety_async.storage.jobs import JobState, Stage
from queuety_async.storage.records import Signal, Step, WorkflowRow, among
from queuety_async.transitions.unit import RACING, UnitOfWork


def wait_on(unit: UnitOfWork, workflow: JobState, steps: Sequence[Step]) -> None:
    """Have a workflow wait until all of these rows are closed."""
    still_open = [step for step in steps if step.status is None]
    workflow.blockers = sum(step.job_id is not None for step in still_open)
    if workflow.need == RACING:
        workflow.need = None
    if not still_open:
        unit.requeue(workflow, Stage.READY, unit.now)
    elif (until := still_open[0].until) is not None:
        unit.requeue(workflow, Stage.SCHEDULED, until)
    else:
        unit.requeue(workflow, Stage.WAITING)


async def latest_step(unit: UnitOfWork, workflow_id: int, limit: int | None = None) -> list[Step]:
    flows = await unit.tx.find(WorkflowRow, among("id", [workflow_id]))
    numbers = among("number", [flow.steps - 1 for flow in flows])
    return await unit.tx.find(Step, among("workflow_id", [workflow_id]), numbers, limit=limit)


async def take_signal(unit: UnitOfWork, workflow_id: int, names: Collection[str]) -> Signal | None:
    """Take the first unread signal that has one of these names."""
    own = among("workflow_id", [workflow_id])
    if not names or not (early := await unit.tx.find(Signal, own, among("name", names))):
        return None
    first = min(early, key=lambda signal: signal.number)
    await unit.tx.take(Signal, own, among("number", [first.number]))
    return first
