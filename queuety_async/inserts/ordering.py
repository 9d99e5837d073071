"""Order keys. One job of a key has the turn, and the others wait outside every claim's way.

The turn stays with its job through retries, snoozes and crashes, since only an end passes it on.
"""

from collections.abc import Collection, Container
from itertools import batched

from queuety_async.definitions.options import collected_field
from queuety_async.storage.jobs import Stage
from queuety_async.storage.protocol import TIMERS, Transaction
from queuety_async.storage.records import OrderKey, among

_KEYS_AT_ONCE = 5000


async def pass_turns(
    tx: Transaction, names: Collection[str], ended: Container[int] = (), now: float | None = None
) -> list[int]:
    """Give each key that is free, or whose job has `ended`, to its oldest job.

    Return the ids of the jobs that were made ready.
    """
    made_ready = []
    for some in batched(() if tx.defers_keys else sorted(names), _KEYS_AT_ONCE, strict=False):
        keys = await tx.lock_or_create(OrderKey, some)
        if not (free := {key.name for key in keys if key.job_id is None or key.job_id in ended}):
            continue
        # One that is unresolved may yet be dropped. Its resolver passes the turn.
        firsts = [job for job in await tx.firsts(free) if job.stage == Stage.ORDERED]
        now = now or await tx.now()
        for job in firsts:
            is_ready = job.due_at <= now and not (job.blockers or collected_field(job.options))
            job.stage = Stage.READY.value if is_ready else Stage.SCHEDULED.value
            job.due_at = max(job.due_at, now)
            tx.announce(job.queue if is_ready else TIMERS)
            if is_ready:
                made_ready.append(job.id)
        if idle := free.difference(job.order_key for job in firsts):
            await tx.take(OrderKey, among("name", idle))
        await tx.save(firsts)
        await tx.put([OrderKey(job.order_key or "", job.id) for job in firsts])
    return made_ready
