"""What each page reads. All of it comes from roll-ups and bounded lists."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from queuety_async import (
    ConfigurationError,
    InvalidState,
    JobNotFound,
    JobRecord,
    JobStatus,
    QueueRecord,
    Queuety,
    SchemaError,
    StorageUnavailable,
)
from queuety_async.dashboard.addresses import job_id, meta_filter, prefix_of, url
from queuety_async.dashboard.charts import charts
from queuety_async.dashboard.formats import MAX_PREVIEW
from queuety_async.dashboard.rendering import render

PAGE_SIZE = 50
_CHILDREN_SHOWN = 10
_SCHEDULES_SHOWN = 200
_LIMITS_SHOWN = 20
_BEHIND_AFTER = 300
_PERIODS = {"15m": 15, "1h": 60, "6h": 360, "24h": 1440}
_FILTERS = ("status", "queue", "handler", "meta", "parent")
_FAULTS: dict[type[Exception], tuple[int, str]] = {
    JobNotFound: (404, "No such job"),
    InvalidState: (409, "That cannot be done now"),
    StorageUnavailable: (503, "The database does not answer"),
    SchemaError: (503, "The database cannot be used"),
}


@dataclass(frozen=True)
class Pages:
    """The endpoints that only look."""

    app: Queuety
    read_only: bool

    async def overview(self, request: Request) -> Response:
        period = request.query_params.get("period", "1h")
        if period not in _PERIODS:
            raise ConfigurationError(f"the period must be one of {', '.join(_PERIODS)}")
        queues = await self.app.queues()
        metrics = await self.app.metrics(_PERIODS[period])
        limits = await self.app.limits(_LIMITS_SHOWN + 1)
        waits = [queue.oldest_wait for queue in queues if queue.oldest_wait is not None]
        return self._show(
            request,
            "overview",
            periods=_PERIODS,
            period=period,
            queues=queues,
            totals=_totals(queues),
            oldest_wait=max(waits, default=None),
            behind=[queue for queue in queues if _is_behind(queue)],
            activity=metrics.total,
            charts=charts(metrics),
            handlers=sorted(metrics.handlers.items(), key=lambda pair: -pair[1].count),
            limits=limits[:_LIMITS_SHOWN],
            has_more_limits=len(limits) > _LIMITS_SHOWN,
            workers=await self.app.workers(),
        )

    async def jobs(self, request: Request) -> Response:
        query = request.query_params
        filters = {name: query[name] for name in _FILTERS if query.get(name, "").strip()}
        before = job_id(query["before"]) if query.get("before") else None
        found = await self._list(filters, PAGE_SIZE + 1, before)
        queues = await self.app.queues()
        return self._show(
            request,
            "jobs",
            filters=filters,
            before=before,
            jobs=found[:PAGE_SIZE],
            has_more=len(found) > PAGE_SIZE,
            queues=queues,
            totals=_totals(q for q in queues if filters.get("queue") in (None, q.name)),
            # Roll-ups count by queue and status, and know nothing of the other filters.
            totals_apply=filters.keys() <= {"status", "queue"},
        )

    async def job(self, request: Request) -> Response:
        job = await self.app.get(job_id(request.path_params["id"]))
        children = await self._list({"parent": str(job.id)}, _CHILDREN_SHOWN + 1)
        return self._show(
            request,
            "job",
            job=job,
            is_delayed=job.available_at > datetime.now(UTC),
            explanation=await self.app.explain(job.id),
            dependencies=await self.app.dependencies(job.id),
            workflow=await self.app.workflow(job.id),
            children=children[:_CHILDREN_SHOWN],
            has_more_children=len(children) > _CHILDREN_SHOWN,
        )

    async def find(self, request: Request) -> Response:
        wanted = job_id(request.query_params.get("id", ""))
        return RedirectResponse(url(prefix_of(request), f"jobs/{wanted}"), 303)

    async def workers(self, request: Request) -> Response:
        return self._show(request, "workers", workers=await self.app.workers())

    async def schedules(self, request: Request) -> Response:
        after = request.query_params.get("after", "").strip() or None
        found = await self.app.schedules(_SCHEDULES_SHOWN + 1, after)
        shown = found[:_SCHEDULES_SHOWN]
        return self._show(request, "schedules", schedules=shown, has_more=found != shown)

    async def error(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            status, title = error.status_code, HTTPStatus(error.status_code).phrase
            message = "The dashboard has no such page" if error.detail == title else error.detail
        else:
            known = (fault for kind, fault in _FAULTS.items() if isinstance(error, kind))
            status, title = next(known, (400, "That was not understood"))
            message = str(error)
            if isinstance(error, StorageUnavailable) and request.method == "GET":
                message = error.cause  # without the word on what was stored
        return render(
            request, "error", status, title=title, message=message, read_only=self.read_only
        )

    async def _list(
        self, filters: dict[str, str], limit: int, before: int | None = None
    ) -> list[JobRecord]:
        return await self.app.jobs(
            status=filters.get("status"),
            queue=filters.get("queue"),
            handler=filters.get("handler"),
            meta=meta_filter(filters.get("meta", "")),
            parent=job_id(filters["parent"]) if "parent" in filters else None,
            limit=limit,
            before=before,
            cut_at=MAX_PREVIEW,
        )

    def _show(self, request: Request, page: str, **facts: object) -> Response:
        return render(request, page, 200, read_only=self.read_only, **facts)


def _is_behind(queue: QueueRecord) -> bool:
    """A long wait that neither a pause nor a missing worker explains."""
    explained = queue.paused or queue.unserved_handlers
    return not explained and (queue.oldest_wait or 0) >= _BEHIND_AFTER


def _totals(queues: Iterable[QueueRecord]) -> Counter[JobStatus]:
    totals = Counter(dict.fromkeys(JobStatus, 0))
    for queue in queues:
        totals.update(queue.counts)
    return totals
