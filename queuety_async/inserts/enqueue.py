"""The procedure that stores drafts. Whatever it refuses, it refuses before its first write."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from queuety_async.errors import BudgetExceeded, JobNotFound
from queuety_async.inserts.draft import Draft
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Link, WorkflowRow, among

# The most that one statement carries.
CHUNK_JOBS = 5000
CHUNK_BYTES = 32 * 1024 * 1024


def chunks(drafts: Sequence[Draft]) -> Iterator[Sequence[Draft]]:
    start = size = 0
    for position, draft in enumerate(drafts):
        if position - start == CHUNK_JOBS or size > CHUNK_BYTES:
            yield drafts[start:position]
            start, size = position, 0
        size += len(draft.job.payload)
    if drafts:
        yield drafts[start:]


async def enqueue(tx: Transaction, drafts: Sequence[Draft], previous: int = 0) -> list[int]:
    """Return the drafts' ids. If the first follows another job, that is `previous`."""
    await check_parents(tx, {parent for draft in drafts for parent in draft.after})
    flows = await check_budgets(tx, costs_of(drafts))
    stored: list[tuple[int, bool]] = []
    for chunk in chunks(drafts):
        for until, run in groupby(chunk, lambda draft: draft.unique):
            stored += await _insert(tx, list(run), until)

    links = []
    for draft, (job_id, is_new) in zip(drafts, stored, strict=True):
        if is_new and not draft.is_plain:
            parents = {*draft.after, previous} if draft.follows else draft.after
            links += [Link(job_id, parent) for parent in parents]
            for workflow_id in flows.keys() & draft.budgets:
                flows[workflow_id].spent += draft.cost
        previous = job_id
    await tx.put(links)
    await tx.put(list(flows.values()))
    return [job_id for job_id, _ in stored]


def costs_of(drafts: Sequence[Draft]) -> Counter[int]:
    costs: Counter[int] = Counter()
    for draft in drafts:
        for workflow_id in draft.budgets:
            costs[workflow_id] += draft.cost
    return costs


async def check_parents(tx: Transaction, parents: set[int]) -> None:
    if parents and (missing := parents - {job.id for job in await tx.summaries(parents)}):
        raise JobNotFound(min(missing))


async def check_budgets(tx: Transaction, costs: Counter[int]) -> dict[int, WorkflowRow]:
    flows = await tx.lock(WorkflowRow, among("id", costs.keys())) if costs else []
    for flow in flows:
        if flow.budget is not None and flow.spent + costs[flow.id] > flow.budget:
            raise BudgetExceeded(
                f"workflow {flow.id} has used {flow.spent} of its {flow.budget} cost units, "
                f"and this needs {costs[flow.id]} more"
            )
    return {flow.id: flow for flow in flows}


async def _insert(tx: Transaction, run: list[Draft], until: str | None) -> list[tuple[int, bool]]:
    if until is None:
        return [(job_id, True) for job_id in await tx.insert([draft.job for draft in run])]
    firsts = {draft.job.fingerprint: draft.job for draft in reversed(run)}
    distinct = [draft.job for draft in run if firsts[draft.job.fingerprint] is draft.job]
    answers = await tx.insert_unique(distinct, until)
    found = {job.fingerprint: answer for job, answer in zip(distinct, answers, strict=True)}
    return [
        (job_id, is_new and firsts[draft.job.fingerprint] is draft.job)
        for draft in run
        for job_id, is_new in [found[draft.job.fingerprint]]
    ]
