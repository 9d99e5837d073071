"""`dispatch_sync`: a job's `handle`, called here and now."""

import time
from typing import TYPE_CHECKING, Any

from queuety_async.dispatch.order import Order
from queuety_async.errors import InvalidJob
from queuety_async.jobs.context import CURRENT_JOB
from queuety_async.jobs.options import DEFAULT_QUEUE, NOTHING_ASKED
from queuety_async.jobs.running import RunningJob
from queuety_async.storage.jobs import ClaimedJob

if TYPE_CHECKING:
    from queuety_async.runtime import Runtime


async def run_inline(runtime: "Runtime", order: Order) -> Any:
    if (definition := order.definition) is None:
        raise InvalidJob(f"no handler called {order.handler!r} is registered in this process")
    job = RunningJob()
    job.runtime = runtime
    job.instance = definition.load(order.payload) if order.instance is None else order.instance
    declared, tries = definition.declared(job.instance)
    queue = declared.queue or DEFAULT_QUEUE
    job.policy = runtime.policy(order.handler, definition, queue, NOTHING_ASKED, declared, tries)
    job.row = ClaimedJob(
        id=0,
        handler=order.handler,
        queue=queue,
        priority=declared.priority or 0,
        payload=order.payload.decode(),
        started=True,
        attempts=1,
        due_at=time.time(),
    )
    if (caller := CURRENT_JOB.get()) is not None:
        # What it dispatches is the caller's: under its labels, and within its workflow's budget.
        job.state, job.caller_id = caller.state, caller.id or caller.caller_id
        job.row.meta, job.row.options = caller.row.meta, caller.row.options
        job.in_workflow, job.connection = caller.in_workflow, caller.connection
    elif runtime.rehearsal:
        job.state = runtime.rehearsal.state
    token = CURRENT_JOB.set(job)
    try:
        return await definition.handle(job)
    finally:
        CURRENT_JOB.reset(token)
