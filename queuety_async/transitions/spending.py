"""`charge`: replacing what a job was estimated to use with what it really used."""

from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from queuety_async.limits.demands import Demand
from queuety_async.runtime import Database
from queuety_async.storage.records import Charge, Release, Spend, among
from queuety_async.transitions.commit import commit
from queuety_async.transitions.unit import UnitOfWork

_INCREASES_KEPT = 100

type Dated = list[tuple[float, int]]


class Usage(Struct):
    """It is compared with the job's last `Spend`, so it is safe to repeat."""

    spend: Spend
    rates: Sequence[Demand] = ()
    budgets: Sequence[int] = ()
    estimate: int = 0  # what the budgets were charged at the dispatch


async def record_usage(database: Database, usages: Sequence[Usage]) -> None:
    await commit(database, partial(_correct, usages=usages))


async def _correct(unit: UnitOfWork, usages: Sequence[Usage]) -> None:
    budgets = {workflow_id for usage in usages for workflow_id in usage.budgets}
    flows = {flow.id: flow for flow in await unit.lock_workflows(budgets)}
    stored = await unit.tx.find(Spend, among("job_id", {usage.spend.job_id for usage in usages}))
    spends = {(spend.job_id, spend.key): spend for spend in stored}
    for usage in usages:
        last = spends.get((usage.spend.job_id, usage.spend.key))
        is_same = last is not None and last.claimed_at == usage.spend.claimed_at
        spend = replace(last if last and is_same else usage.spend, units=usage.spend.units)
        before = last.units if last and is_same else None
        if usage.rates:
            await _correct_rates(unit, usage.rates, spend, before)
        # The first attempt to report replaces the estimate. Each later one adds to what was spent.
        paid = usage.estimate if last is None else before or 0
        for workflow_id in flows.keys() & usage.budgets:
            flows[workflow_id].spent += spend.units - paid
        spends[spend.job_id, spend.key] = spend
    await unit.tx.put(list(flows.values()))
    await unit.tx.put(list(spends.values()))


async def _correct_rates(
    unit: UnitOfWork, rates: Sequence[Demand], spend: Spend, before: int | None
) -> None:
    """A refund undoes the latest increase first, and expires with the charge that it undoes."""
    stored = msgspec.json.decode(spend.increases, type=list[tuple[float, int]])
    left = stored
    # If the estimates differ, the least increase is remembered, so no refund outlives its charge.
    for rate in sorted(rates, key=lambda rate: rate.units):
        change = spend.units - (rate.units if before is None else before)
        changes, left = _dated(change, stored, spend.claimed_at, unit.now)
        if change < 0:
            for release in await unit.tx.find(Release, among("gate", [rate.gate])):
                changes = [(at, units) for at, units in changes if at > release.at]
        charges = (Charge(rate.gate, units, at + (rate.window or 0)) for at, units in changes)
        unit.corrections += (c for c in charges if c.units and c.expires_at > unit.now)
    oldest = unit.now - max(rate.window or 0 for rate in rates)
    spend.increases = msgspec.json.encode([pair for pair in left if pair[0] > oldest]).decode()


def _dated(change: int, increases: Dated, claimed_at: float, now: float) -> tuple[Dated, Dated]:
    """Return the parts of a change with the times that they count from, and the increases left."""
    if change > 0:
        return [(now, change)], [*increases[-_INCREASES_KEPT:], (now, change)]
    parts, left = [], list(increases)
    while change and left:
        at, units = left.pop()
        parts.append((at, -(refund := min(units, -change))))
        change += refund
        left += [(at, units - refund)] if refund < units else []
    return [*parts, (claimed_at, change)], left
