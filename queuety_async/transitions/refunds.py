"""Giving a workflow's budget back the cost of a job that was dropped for its twin, or merged.

A handler's open transaction may have the workflow's row locked. So a refund is stored as an alarm,
which rings again until the row is free, and nothing else waits for that transaction.
"""

from collections.abc import Sequence

from queuety_async.definitions.options import read_options_leniently
from queuety_async.storage.jobs import JobState
from queuety_async.storage.records import IfLocked, WorkflowRow, among
from queuety_async.transitions.unit import AlarmKind, UnitOfWork

_AGAIN_AFTER = 0.25


def owe_refunds(unit: UnitOfWork, dropped: JobState) -> None:
    asked = read_options_leniently(dropped.options)
    for workflow_id in asked.budgets if asked.estimate else ():
        unit.set_alarm(AlarmKind.REFUND, f"{workflow_id} {asked.estimate} {dropped.id}", unit.now)


async def pay_refunds(unit: UnitOfWork, subjects: Sequence[str]) -> None:
    if not subjects:
        return
    owed = {subject: [*map(int, subject.split())] for subject in subjects}
    wanted = among("id", {workflow_id for workflow_id, _, _ in owed.values()})
    flows = {f.id: f for f in await unit.tx.lock(WorkflowRow, wanted, if_locked=IfLocked.SKIP)}
    existing = {flow.id for flow in await unit.tx.find(WorkflowRow, wanted)}
    for subject, (workflow_id, units, _) in owed.items():
        if workflow_id in flows:
            flows[workflow_id].spent -= units
        elif workflow_id in existing:
            unit.set_alarm(AlarmKind.REFUND, subject, unit.now + _AGAIN_AFTER)
    await unit.tx.put(list(flows.values()))
