"""Driving a worker's services until nothing is left for it to do."""

import asyncio

from queuety_async.errors import StorageUnavailable
from queuety_async.transitions.worker_info import ALL_QUEUES
from queuety_async.worker.services import Services

_LONGEST_PAUSE = 0.1


async def drain(services: Services, *, wait: bool) -> None:
    """Go round the services until a whole round changes nothing."""
    for once in (services.scheduler, services.maintainer, services.reconciler, services.pruner):
        await once.catch_up()
    services.scheduler.stop()
    while True:
        before = _activity(services)
        # Asked first: a job that falls due after this is either still upcoming, or is run.
        upcoming = wait and await _has_upcoming(services)
        for service in (services.poller, services.stager, services.promoter, services.notices):
            await service.catch_up()
        services.fetcher.rewind()
        await services.fetcher.catch_up()
        await services.until(lambda: services.is_idle and services.member.can_claim)
        if _activity(services) == before:
            if not upcoming:
                return
            await asyncio.sleep(min(services.runtime.settings.poll_interval, _LONGEST_PAUSE))


def _activity(services: Services) -> tuple[int, ...]:
    member = services.member
    return (
        services.fetcher.claimed,
        services.changes,
        services.notices.handled,
        member.id,
        member.epoch,
    )


async def _has_upcoming(services: Services) -> bool:
    served = services.member.info.queues
    queues = None if ALL_QUEUES in served else served
    try:
        return await services.database.read(lambda tx: tx.upcoming(queues))
    except StorageUnavailable:
        return True
