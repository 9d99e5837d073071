"""The jobs page: a filter, its jobs, their count, and what can be done to all of them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from queuety_async import JobCount, JobList, JobRecord, Queuety
from queuety_async.admin.filters import FilterError
from queuety_async.dashboard.actions import BULK
from queuety_async.dashboard.addresses import job_id
from queuety_async.dashboard.filters import TypedFilter
from queuety_async.dashboard.formats import MAX_PREVIEW
from queuety_async.dashboard.rendering import render

PAGE_SIZE = 50
STATUSES = ("pending", "processing", "completed", "buried", "cancelled")
_SECONDS_TO_LIST, _SECONDS_TO_COUNT = 1.0, 0.3
_PAGES_REMEMBERED = 30
_GROUPS_SHOWN = 10


@dataclass(frozen=True)
class Listing:
    app: Queuety
    read_only: bool

    async def jobs(self, request: Request) -> Response:
        query = request.query_params
        typed = TypedFilter.of(query)
        before = job_id(query["before"]) if query.get("before") else None
        # The pages that led here, for "Newer". A search cannot be made backwards in bounded time.
        trail = [job_id(text) for text in query.get("trail", "").split(".") if text]
        facts: dict[str, Any] = {"jobs": None}
        try:
            if not typed.mistakes:
                facts = await self._find(typed.keywords, before)
        except FilterError as error:
            typed.note(error)
        return render(
            request,
            "jobs",
            400 if typed.mistakes else 200,
            read_only=self.read_only,
            statuses=STATUSES,
            filters=typed.texts,
            mistakes=typed.mistakes,
            before=before,
            trail=trail[-_PAGES_REMEMBERED:],
            queues={queue.name: queue for queue in await self.app.queues()},
            **facts,
        )

    async def _find(self, wanted: dict[str, Any], before: int | None) -> dict[str, Any]:
        app, status = self.app, wanted.get("status")
        newest = await app.jobs(limit=1, cut_at=1)
        found = await app.jobs(
            **wanted,
            limit=PAGE_SIZE + 1,
            before=before,
            cut_at=MAX_PREVIEW,
            within=_SECONDS_TO_LIST,
        )
        # An error belongs to buried jobs alone.
        filters: dict[str, dict[str, Any]] = {
            own: wanted | {"status": own} for own in (["buried"] if "error" in wanted else STATUSES)
        }
        if "search" in wanted and not (status or before or found[PAGE_SIZE:]):
            counts = {own: _counted(found, own) for own in filters}  # which spares five searches
        else:
            counts = {s: await app.count(**f, within=_SECONDS_TO_COUNT) for s, f in filters.items()}
        shown = [own for own in counts if status in (None, own)]
        groups = None
        if status == "buried" and "error" not in wanted:
            groups = await app.buried_groups(**wanted, within=_SECONDS_TO_LIST)
        actions = {}
        for action, statuses in BULK.items():
            own = [counts[each] for each in shown if each in statuses]
            if wanted and sum(own):
                actions[action] = await self._offer(
                    [filters[s] for s in shown if s in statuses], own
                )
        older = found[PAGE_SIZE - 1].id if found[PAGE_SIZE:] else found.stopped_at
        return {
            "jobs": found[:PAGE_SIZE],
            "older": older,
            "looked_back_to": None if found[PAGE_SIZE:] else await self._reach(found.stopped_at),
            "counts": Counter(counts),
            "partial": {own for own, count in counts.items() if count.stopped_at is not None},
            "groups": groups,
            "groups_shown": _GROUPS_SHOWN,
            "actions": actions,
            "read_at": found.read_at,
            "bound": newest[0].id + 1 if newest else 1,
        }

    async def _offer(
        self, filters: list[dict[str, Any]], counts: list[JobCount]
    ) -> tuple[int, int | None]:
        """Return how many jobs an action would take, and the id above which they were counted."""
        if not (stops := [count.stopped_at for count in counts if count.stopped_at is not None]):
            return sum(counts), None
        after = max(stops) - 1
        if len(stops) == len(counts) and min(stops) == max(stops):
            return sum(counts), after
        return sum([int(await self.app.count(**each, after=after)) for each in filters]), after

    async def _reach(self, stopped_at: int | None) -> JobRecord | None:
        """Return the job just past where a search has stopped."""
        older = await self.app.jobs(before=stopped_at, limit=1, cut_at=1) if stopped_at else []
        return older[0] if older else None


def _counted(jobs: JobList, status: str) -> JobCount:
    count = JobCount(sum(job.status == status for job in jobs))
    count.stopped_at = jobs.stopped_at
    return count
