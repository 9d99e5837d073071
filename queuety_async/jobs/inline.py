"""`dispatch_sync`: a job's `handle`, called here and now."""

import time
from typing import Any

from queuety_async.definitions.options import DEFAULT_QUEUE, NO_OPTIONS
from queuety_async.errors import InvalidJob
from queuety_async.inserts.request import JobRequest
from queuety_async.jobs.running import RunningJob
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import CURRENT_JOB
from queuety_async.storage.jobs import ClaimedJob


async def run_inline(runtime: Runtime, request: JobRequest) -> Any:
    name = request.handler
    if (definition := request.definition) is None:
        raise InvalidJob(f"no handler called {name!r} is registered in this process")
    instance = definition.load(request.payload) if request.instance is None else request.instance
    declared, tries = definition.declared(instance)
    queue, payload = declared.queue or DEFAULT_QUEUE, request.payload.decode()
    row = ClaimedJob(0, name, queue, declared.priority or 0, payload, True, 1, time.time())
    row.created_at = row.due_at
    job = RunningJob(runtime, row, runtime.inline_state)
    job.instance = instance
    job.policy = runtime.policy(name, definition, queue, NO_OPTIONS, declared, tries)
    if (caller := CURRENT_JOB.get()) is not None:
        # What it dispatches is the caller's: under its labels, and within its workflow's budget.
        job.state, job.caller_id = caller.state, caller.id or caller.caller_id
        job.row.meta, job.row.options = caller.row.meta, caller.row.options
        job.in_workflow, job.connection = caller.in_workflow, caller.connection
        job.has_budget = caller.has_budget
    token = CURRENT_JOB.set(job)
    try:
        return await definition.handle(job)
    finally:
        CURRENT_JOB.reset(token)
