"""Steps that the worker takes and records without suspending the workflow: calls and patches."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from queuety_async import values
from queuety_async.definitions.calling import in_thread, is_async
from queuety_async.definitions.results import Results, function_result
from queuety_async.errors import BudgetExceeded, InvalidJob
from queuety_async.storage.jobs import JobStatus
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import StepKind
from queuety_async.transitions.steps import OVER_BUDGET, open_budget
from queuety_async.workflows.replay import RETIRING, Replay

_known: WeakKeyDictionary[object, tuple[str, Results, bool]] = WeakKeyDictionary()


async def call_step(
    replay: Replay, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if inspect.iscoroutine(function):
        function.close()  # the refusal says enough, without a warning that it was never awaited
    step = replay.peek()
    try:
        name, results, is_awaited = _inspected(function)
    except (InvalidJob, NameError) as error:
        replay.halt(f"step {replay.position + 1} was refused: {error}")
    if step is None:
        call = partial(function, *args, **kwargs)
        work = call if is_awaited else partial(in_thread, replay.job, call)
        step = Step(replay.job.id, replay.position, 0, StepKind.STEP.value, name)
        await _take(replay, step, work, results)
    else:
        replay.advance()
        if (step.kind, step.name) != (StepKind.STEP, name):
            replay.diverge(step, f"step {name}")
    if step.status == OVER_BUDGET:
        raise replay.blame(step, BudgetExceeded(step.note))
    result = replay.result(step, results)
    if step.status != JobStatus.COMPLETED:
        raise replay.blame(step, result)
    return result


async def patched(replay: Replay, name: str, *, retiring: bool) -> bool:
    """A run that has recorded something else in the patch's place was already past it."""
    if name not in replay.patches:
        step = replay.peek(name)
        if step is not None and step.kind == StepKind.CANCEL:
            replay.advance()
        is_patched = step is None or (step.kind, step.name) == (StepKind.PATCH, name)
        if step is None:
            step = Step(replay.job.id, replay.position, 0, StepKind.PATCH.value, name)
            step.status, step.value = JobStatus.COMPLETED.value, RETIRING if retiring else None
            await _or_unwind(replay, replay.host.record(step, replay.budget))
        if is_patched:
            replay.recorded.pop(replay.position, None)
            replay.position += 1
        replay.patches[name] = is_patched
    return replay.patches[name]


async def _take(
    replay: Replay, step: Step, work: Callable[[], Awaitable[object]], results: Results
) -> None:
    job, budget = replay.job, replay.budget

    async def take_and_record() -> None:
        job.has_budget = budget is not None
        if budget is not None and not replay.has_row:
            store = partial(open_budget, workflow_id=job.id, budget=budget)
            await job.runtime.database.write(store)
            replay.has_row = True
        await replay.host.take(step, work, results)
        await replay.host.record(step, budget)

    await _or_unwind(replay, take_and_record())
    replay.position += 1


async def _or_unwind(replay: Replay, work: Awaitable[None]) -> None:
    """The workflow's code may see only what is recorded. Anything else ends the attempt."""
    try:
        await work
    except BaseException as error:
        replay.stop(error)


def _inspected(function: Any) -> tuple[str, Results, bool]:
    """Return its name, how its result is stored, and whether it is async."""
    own = getattr(function, "__func__", function)
    if inspect.isfunction(own) and (known := _known.get(own)) is not None:
        return known
    if not callable(function):
        raise InvalidJob(
            f"step() takes a function and its arguments, not {values.brief(function)}: "
            "write `self.step(function, x)`, or `self.run(job)` for a job"
        )
    inner = function.func if isinstance(function, partial) else function
    name = values.printable(
        getattr(inner, "__name__", type(inner).__name__), values.MAX_NAME_LENGTH
    )
    annotation = inner if isinstance(inner, type) else function_result(inner)
    (results := Results(lambda: annotation)).check()
    inspected = name, results, is_async(inner)
    if inspect.isfunction(own):
        _known[own] = inspected
    return inspected
