"""How many jobs a bulk action would take, for the interfaces that say so beforehand."""

from collections.abc import Collection
from typing import Any

from queuety_async.app import Queuety


async def count_of(app: Queuety, statuses: Collection[str], wanted: dict[str, Any]) -> int:
    """Return how many of the jobs that match a filter have one of these statuses."""
    own = [status for status in statuses if wanted.get("status") in (None, status)]
    filters: list[dict[str, Any]] = [wanted | {"status": status} for status in own]
    return sum([int(await app.count(**each)) for each in filters])
