"""Steps that are child jobs."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from queuety_async.definitions.options import read_options
from queuety_async.definitions.results import UNTYPED
from queuety_async.dispatch.batch import request_from_item
from queuety_async.dispatch.drafting import draft
from queuety_async.dispatch.pending import hooked
from queuety_async.errors import BudgetExceeded, InvalidJob, JobNotFound
from queuety_async.inserts.draft import Draft, line_up
from queuety_async.inserts.request import JobRequest
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import Entry, StepKind, StepRequest
from queuety_async.transitions.steps import OVER_BUDGET, REFUSED
from queuety_async.workflows.matching import Mismatch, identity, match
from queuety_async.workflows.replay import Replay

MAX_FAN_OUT = 100_000
MAX_NESTING = 20


async def run_children(
    replay: Replay, kind: StepKind, jobs: Iterable[object], *, raises: bool
) -> list[Any]:
    requests = []
    for job in jobs:
        requests.append(request_from_item(replay.job.runtime.registry, job))
        if len(requests) > MAX_FAN_OUT:
            replay.halt(f"run_all takes at most {MAX_FAN_OUT:,} jobs: give it a part at a time")
    if not requests:
        return []
    steps = await wait_for_children(replay, kind, requests, is_tolerant=not raises)
    if steps[0].kind != kind or len(steps) != len(requests):
        replay.diverge(steps[0], f"{kind} of {len(requests)} {requests[0].handler}", len(steps))
    return await results_of(replay, steps, requests, raises=raises)


async def wait_for_children(
    replay: Replay,
    kind: StepKind,
    requests: Sequence[JobRequest],
    entries: Sequence[Entry] = (),
    *,
    is_tolerant: bool = False,
) -> list[Step]:
    def ask() -> StepRequest:
        try:
            request = StepRequest(replay.position, kind, replay.budget, _drafts(replay, requests))
        except InvalidJob as error:
            # No replay would meet this refusal again, so the workflow may not catch it and go on.
            replay.halt(f"step {replay.position + 1} was refused: {error}")
        request.identities = [identity(child) for child in requests]
        request.entries, request.is_tolerant = entries, is_tolerant
        return request

    steps = await replay.wait(ask)
    first = steps[0]
    if first.kind == kind and first.status == OVER_BUDGET:
        raise replay.blame(first, BudgetExceeded(first.note))
    if first.kind == kind and first.status == REFUSED:
        raise replay.blame(first, JobNotFound(int(first.value or 0)))
    return steps


async def results_of(
    replay: Replay, steps: Sequence[Step], requests: Sequence[JobRequest], *, raises: bool
) -> list[Any]:
    try:
        steps = await match(replay.job.runtime, steps, requests)
    except Mismatch as mismatch:
        replay.diverge(mismatch.step, mismatch.now)
    results = [
        replay.result(step, UNTYPED if request.definition is None else request.definition.results)
        for step, request in zip(steps, requests, strict=True)
    ]
    for step, result in zip(steps, results, strict=True):
        if raises and step.status != JobStatus.COMPLETED:
            raise replay.blame(step, result)
    return results


def _drafts(replay: Replay, requests: Sequence[JobRequest]) -> list[Draft]:
    workflow, runtime = replay.job, replay.job.runtime
    depth, drafts = read_options(workflow.row.options).depth, []
    workflow.has_budget = replay.budget is not None
    with ExitStack() as hooks:
        for request in requests:
            if request.rule:
                raise InvalidJob(f"a step cannot be {request.rule.option}(): it runs once as it is")
            request.watched = request.stored_options().step = True
            if request.definition is not None:
                request.definition.results.check()
            if request.definition is None or request.definition.is_workflow:
                if depth >= MAX_NESTING:
                    replay.halt(f"workflows may be nested at most {MAX_NESTING} deep")
                request.stored_options().depth = depth + 1
            drafts.append(draft(runtime, hooked(runtime, request, hooks), workflow))
    line_up(drafts)
    return drafts
