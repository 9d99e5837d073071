"""Races. Each entry has a row. Whoever decides holds the locks of the workflow and of its children,
and closes all the rows at once, so there is one winner.
"""

from collections.abc import Iterable, Sequence

from queuety_async.storage.jobs import JobState, JobStatus, Stage
from queuety_async.storage.records import Signal, Step
from queuety_async.transitions.reports import StepRequest
from queuety_async.transitions.unit import RACING, UnitOfWork
from queuety_async.transitions.waits import latest_step, wait_on

LOST = "lost"
MAX_ENTRIES = 100


def race_rows(
    unit: UnitOfWork, workflow: JobState, request: StepRequest, children: Iterable[Step]
) -> list[Step]:
    rows, children = [], iter(children)
    for slot, entry in enumerate(request.entries):
        row = Step(workflow.id, request.number, slot, request.kind.value, entry.signal or "")
        if entry.duration is not None:
            row.until = unit.now + entry.duration
        elif entry.signal is None:
            row = next(children)
        row.slot, row.entry, row.began_at = slot, entry.keyword, unit.now
        rows.append(row)
    return rows


async def start_race(
    unit: UnitOfWork, workflow: JobState, rows: Sequence[Step], early: Signal | None
) -> None:
    if early is not None:
        winner = next(row for row in rows if awaits_signal(row, early.name) and not row.status)
        winner.value = early.payload
        await decide(unit, workflow, rows, winner)
    elif (sleep := first_sleep(rows)) is not None and (sleep.until or 0) <= unit.now:
        await decide(unit, workflow, rows, sleep)
    else:
        workflow.need, workflow.blockers = RACING, 0
        until = None if sleep is None else sleep.until
        unit.requeue(workflow, Stage.WAITING if until is None else Stage.SCHEDULED, until)
        await unit.tx.put(rows)


async def finish(unit: UnitOfWork, workflow: JobState, first: Step | None = None) -> None:
    """End a race with the child that has ended first, unless a sleep was over before."""
    rows = await latest_step(unit, workflow.id)
    if first is None or is_overdue(unit, workflow):
        first = first_sleep(rows)
    assert first is not None
    await decide(unit, workflow, [first if row.slot == first.slot else row for row in rows], first)


async def decide(unit: UnitOfWork, workflow: JobState, rows: Sequence[Step], winner: Step) -> None:
    winner.status = winner.status or JobStatus.COMPLETED.value
    losers = [row for row in rows if row is not winner]
    for row in losers:
        row.status = LOST
    for child in (await unit.load([row.job_id for row in losers if row.job_id])).values():
        unit.cancel(child, f"it lost a race in its workflow, job {workflow.id}")
    await unit.tx.put(rows)
    wait_on(unit, workflow, [])


def is_overdue(unit: UnitOfWork, workflow: JobState) -> bool:
    return workflow.stage == Stage.SCHEDULED and workflow.due_at <= unit.now


def first_sleep(rows: Iterable[Step]) -> Step | None:
    sleeps = (row for row in rows if row.until is not None)
    return min(sleeps, key=lambda row: (row.until, row.slot), default=None)


def awaits_signal(row: Step, name: str | None = None) -> bool:
    """Return whether a race's row is that of a signal, or of this one."""
    return row.job_id is None and row.until is None and name in (None, row.name)
