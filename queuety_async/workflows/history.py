"""Reading what workflows have recorded. Those that wake together share one read."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from queuety_async.errors import StorageUnavailable
from queuety_async.runtime import Database
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Step, WorkflowRow, among, at_least

_SHARED_ROWS = 2000  # a longer history is read alone, so that it holds up no other
_TRY_AGAIN_AFTER = 0.25


class Wanted(NamedTuple):
    """The steps from `start` on, or all of them if the workflow has been retried since."""

    workflow_id: int
    start: int = 0
    rewinds: int = 0


class History(NamedTuple):
    flow: WorkflowRow | None
    start: int
    steps: list[Step]


async def read_history(database: Database, wanted: Wanted) -> History:
    while True:
        try:
            (shared,) = await database.share(_read_shared, wanted)
            return shared or (await database.storage.read(partial(_read, batch=[wanted])))[0]
        except StorageUnavailable:
            await asyncio.sleep(_TRY_AGAIN_AFTER)  # an outage is no fault of the workflow's


async def _read_shared(database: Database, batch: Sequence[Wanted]) -> Sequence[History | None]:
    histories = await database.storage.read(partial(_read, batch=batch, limit=_SHARED_ROWS))
    is_cut = sum(len(history.steps) for history in histories) >= _SHARED_ROWS
    return [None if is_cut and history.flow else history for history in histories]


async def _read(
    tx: Transaction, batch: Sequence[Wanted], limit: int | None = None
) -> list[History]:
    found = await tx.find(WorkflowRow, among("id", [wanted.workflow_id for wanted in batch]))
    flows, histories = {flow.id: flow for flow in found}, []
    by_start: dict[int, dict[int, list[Step]]] = {}
    for workflow_id, start, rewinds in batch:
        flow = flows.get(workflow_id)
        since = start if flow is not None and flow.rewinds == rewinds else 0
        steps = [] if flow is None else by_start.setdefault(since, {}).setdefault(workflow_id, [])
        histories.append(History(flow, since, steps))
    for start, lists in by_start.items():
        since_start = [at_least("number", start)] if start else []
        for step in await tx.find(Step, among("workflow_id", lists), *since_start, limit=limit):
            lists[step.workflow_id].append(step)
    return histories
