"""`charge`: replacing what a job was estimated to use with what it really used."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from queuety_async.limits.demands import Demand
from queuety_async.runtime import Database
from queuety_async.storage.records import Charge, Spend, among
from queuety_async.transitions.commit import commit
from queuety_async.transitions.unit import UnitOfWork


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
        spend = usage.spend
        last = spends.get((spend.job_id, spend.key))
        before = last.units if last and last.claimed_at == spend.claimed_at else None
        for rate in usage.rates:
            change = spend.units - (rate.units if before is None else before)
            # A refund must not outlive the charge that it corrects.
            expires_at = (unit.now if change > 0 else spend.claimed_at) + (rate.window or 0)
            if change and expires_at > unit.now:
                unit.corrections.append(Charge(rate.gate, change, expires_at))
        # The first attempt to report replaces the estimate. Each later one adds to what was spent.
        paid = usage.estimate if last is None else before or 0
        for workflow_id in flows.keys() & usage.budgets:
            flows[workflow_id].spent += spend.units - paid
        spends[spend.job_id, spend.key] = spend
    await unit.tx.put(list(flows.values()))
    await unit.tx.put(list(spends.values()))
