"""The procedure that stores drafts. Whatever it refuses, it refuses before its first write."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import groupby

from queuety_async.errors import BudgetExceeded, JobNotFound
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.keys import insert_keyed
from queuety_async.inserts.ordering import pass_turns
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Alias, LineTally, Link, WorkflowRow, among

# The most that one statement carries.
CHUNK_JOBS = 5000
CHUNK_BYTES = 4 * 1024 * 1024


def chunks(drafts: Sequence[Draft]) -> Iterator[Sequence[Draft]]:
    start = size = 0
    for position, draft in enumerate(drafts):
        if position - start == CHUNK_JOBS or size > CHUNK_BYTES:
            yield drafts[start:position]
            start, size = position, 0
        size += len(draft.job.payload)
    if drafts:
        yield drafts[start:]


async def enqueue(
    tx: Transaction,
    drafts: Sequence[Draft],
    previous: int = 0,
    known: Set[int] = frozenset(),
    order_keys: set[str] | None = None,
) -> list[int]:
    """Return the drafts' ids. If the first follows another job, that is `previous`.

    `known` are the parents that have already been found to exist. If `order_keys` is given, the
    drafts' are added to it, for the caller to pass their turns.
    """
    await check_parents(tx, parents_of(drafts) - known)
    flows = await check_budgets(tx, costs_of(drafts))
    if keys := {draft.job.fingerprint for draft in drafts if draft.rule}:
        await tx.lock_keys(keys)
    stored: list[tuple[int, bool]] = []
    for chunk in chunks(drafts):
        for kind, run in groupby(chunk, lambda draft: draft.rule and draft.rule.kind):
            stored += await insert_keyed(tx, list(run), kind)

    links = []
    for draft, (job_id, is_new) in zip(drafts, stored, strict=True):
        if is_new and not draft.is_independent:
            parents = {*draft.after, previous} if draft.follows else draft.after
            links += [Link(job_id, parent) for parent in parents]
            for workflow_id in flows.keys() & draft.budgets:
                flows[workflow_id].spent += draft.cost
        previous = job_id
    await tx.put(links)
    await tx.put(list(flows.values()))
    parked = Counter(draft.demand for draft in drafts if draft.is_parked)
    await tx.put([LineTally(d.gate, jobs, d.limit) for d, jobs in parked.items() if d])
    ordered = {key for draft in drafts if (key := draft.job.order_key)}
    if order_keys is None:
        await pass_turns(tx, ordered)
    else:
        order_keys |= ordered
    return [job_id for job_id, _ in stored]


def parents_of(drafts: Sequence[Draft]) -> set[int]:
    return {parent for draft in drafts for parent in draft.after}


def costs_of(drafts: Sequence[Draft]) -> Counter[int]:
    costs: Counter[int] = Counter()
    for draft in drafts:
        for workflow_id in draft.budgets:
            costs[workflow_id] += draft.cost
    return costs


async def missing_jobs(tx: Transaction, ids: Set[int]) -> set[int]:
    missing = {*ids} - {job.id for job in await tx.summaries(ids)} if ids else set()
    aliases = await tx.find(Alias, among("id", missing)) if missing else []
    return missing - {alias.id for alias in aliases}


async def check_parents(tx: Transaction, parents: Set[int]) -> None:
    if missing := await missing_jobs(tx, parents):
        raise JobNotFound(min(missing))


async def check_budgets(tx: Transaction, costs: Counter[int]) -> dict[int, WorkflowRow]:
    flows = await tx.lock(WorkflowRow, among("id", costs.keys())) if costs else []
    for flow in flows:
        if flow.budget is not None and costs[flow.id] > max(flow.budget - flow.spent, 0):
            raise BudgetExceeded(
                f"workflow {flow.id} has used {flow.spent} of its {flow.budget} cost units, "
                f"and this needs {costs[flow.id]} more"
            )
    return {flow.id: flow for flow in flows}
