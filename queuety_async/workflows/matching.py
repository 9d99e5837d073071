"""Matching the children that a replay asks for with those that were recorded."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from queuety_async import codec, values
from queuety_async.codec.misfits import place
from queuety_async.definitions.definition import ClassDefinition
from queuety_async.errors import InvalidJob
from queuety_async.inserts.request import JobRequest, request_for
from queuety_async.runtime import Runtime
from queuety_async.storage.jobs import JobQuery
from queuety_async.storage.records import Step


class Mismatch(Exception):
    def __init__(self, step: Step, now: str) -> None:
        self.step, self.now = step, now


def identity(request: JobRequest) -> int:
    """Return one number for all equal jobs. Unlike a fingerprint, it ignores what `==` ignores."""
    if isinstance(request.definition, ClassDefinition) and request.definition.fields.ignores_some:
        return codec.fingerprint(request.handler, _compared(request))
    return request.fingerprint


async def match(
    runtime: Runtime, steps: Sequence[Step], requests: Sequence[JobRequest]
) -> list[Step]:
    """Return each order's step. Their places may differ: a set has no order across processes."""
    wanted = dict(enumerate(map(identity, requests)))
    matched: dict[int, Step] = {}
    if left := _pair(wanted, [(step.fingerprint, step) for step in steps], matched):
        # A deploy may have renamed the child's class, or given it an optional field.
        query = JobQuery(len(left), ids=[step.job_id or 0 for step in left])
        jobs = await runtime.database.read(lambda tx: tx.jobs(query))
        then = {job.id: _as_request(runtime, job.handler, job.payload) for job in jobs}
        known = [(identity(then[s.job_id]) if s.job_id in then else 0, s) for s in left]
        if left := _pair(wanted, known, matched):
            step = min(left, key=lambda step: step.slot)
            request = requests[step.slot if step.slot in wanted else min(wanted)]
            change = _change(then.get(step.job_id or 0), request)
            raise Mismatch(step, f"{step.kind} {request.handler}{change}")
    return [matched[position] for position in range(len(requests))]


def _pair(
    wanted: dict[int, int], recorded: Sequence[tuple[int, Step]], matched: dict[int, Step]
) -> list[Step]:
    """Move the positions that have a step from `wanted` to `matched`. Return the other steps."""
    free: defaultdict[int, deque[Step]] = defaultdict(deque)
    for key, step in recorded:
        free[key].append(step)
    for position, key in list(wanted.items()):
        if free.get(key):
            matched[position] = free[key].popleft()
            del wanted[position]
    return [step for steps in free.values() for step in steps]


def _as_request(runtime: Runtime, handler: str, payload: str) -> JobRequest:
    if isinstance(definition := runtime.registry.find(handler), ClassDefinition):
        with suppress(InvalidJob):
            return request_for(definition.load(payload))
    return JobRequest(handler, payload.encode(), 0, None)


def _compared(request: JobRequest) -> Any:
    if isinstance(request.definition, ClassDefinition):
        return request.definition.fields.compared(request.instance, request.payload)
    return codec.decode(request.payload)


def _change(then: JobRequest | None, now: JobRequest) -> str:
    if then is None or then.handler != now.handler:
        return ""
    before: Mapping[str, Any] = _compared(then)
    after: Mapping[str, Any] = _compared(now)
    for name in [*before, *after]:
        if found := codec.difference(before.get(name), after.get(name)):
            old, new = values.brief(found.first), values.brief(found.second)
            return (
                f", whose {place(name, found.path)} was {old} and is now {new}. "
                "Make such a value in a step, or declare its field with compare=False"
            )
    return " with another payload"
