"""Recording the steps that workers take themselves."""

from collections.abc import Sequence

from msgspec.structs import astuple

from queuety_async.storage.jobs import Checkpoint
from queuety_sqlite.session import Session

_STEP = """
insert into queuety_steps (
    workflow_id, number, slot, kind, name, fingerprint, status, value, note, began_at
)
select id, ?5, 0, ?6, ?7, 0, ?8, ?9, ?10, ?11 from queuety_jobs
where id = ?1 and worker_id = ?2 and token = ?3 and status = 'processing'
on conflict do nothing"""

_WORKFLOW = """
insert into queuety_workflows (id, budget, spent, steps, fan_out, rewinds) values (?, ?, 0, ?, 0, 0)
on conflict (id) do update set budget = excluded.budget, steps = excluded.steps, fan_out = 0"""

_FORGET_FAILURES = """
update queuety_jobs set attempts = 1, crashes = 0 where id = ? and (attempts > 1 or crashes > 0)"""


async def checkpoint(session: Session, steps: Sequence[Checkpoint]) -> list[int]:
    recorded = [step for step in steps if session.rows(_STEP, *astuple(step)).rowcount]
    await session.each(_WORKFLOW, [(s.workflow_id, s.budget, s.number + 1) for s in recorded])
    await session.each(_FORGET_FAILURES, [(step.workflow_id,) for step in recorded])
    return [step.workflow_id for step in recorded]
