"""Driving a crew until nothing is left for it to do."""

import asyncio

from queuety_async.errors import StorageUnavailable
from queuety_async.ledger.manifest import ALL_QUEUES
from queuety_async.worker.crew import Crew

_LONGEST_PAUSE = 0.1


async def drain(crew: Crew, *, wait: bool) -> None:
    """Go round the services until a whole round changes nothing."""
    for once in (crew.scheduler, crew.janitor, crew.audit, crew.retention):
        await once.catch_up()
    crew.scheduler.active = False
    while True:
        before = _activity(crew)
        # Asked first: a job that falls due after this is either still upcoming, or is run.
        upcoming = wait and await _has_upcoming(crew)
        for service in (crew.lookout, crew.clerk, crew.notices):
            await service.catch_up()
        crew.feeder.rewind()
        await crew.feeder.catch_up()
        await crew.until(lambda: crew.is_idle and crew.member.can_claim)
        if _activity(crew) == before:
            if not upcoming:
                return
            await asyncio.sleep(min(crew.runtime.settings.poll_interval, _LONGEST_PAUSE))


def _activity(crew: Crew) -> tuple[int, ...]:
    member = crew.member
    return crew.feeder.claimed, crew.clerk.changes, crew.notices.handled, member.id, member.epoch


async def _has_upcoming(crew: Crew) -> bool:
    served = crew.member.manifest.queues
    queues = None if ALL_QUEUES in served else served
    try:
        return await crew.database.read(lambda tx: tx.upcoming(queues))
    except StorageUnavailable:
        return True
