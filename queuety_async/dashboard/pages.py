"""What each page reads. All of it comes from roll-ups and bounded lists."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from queuety_async import (
    ConfigurationError,
    InvalidState,
    JobNotFound,
    JobStatus,
    QueueRecord,
    Queuety,
    SchemaError,
    StorageUnavailable,
)
from queuety_async.dashboard.addresses import job_id, own_address, prefix_of, url
from queuety_async.dashboard.charts import charts
from queuety_async.dashboard.formats import MAX_PREVIEW, passages, sentence
from queuety_async.dashboard.posting import wants_json
from queuety_async.dashboard.rendering import render
from queuety_async.dashboard.timeline import timeline

_CHILDREN_SHOWN = 10
_STEPS_SHOWN = 100
_EVENTS_SHOWN = 500
_SCHEDULES_SHOWN = 200
_LIMITS_SHOWN, _ALL_LIMITS_SHOWN = 20, 100
_PERIODS = {"15m": 15, "1h": 60, "6h": 360, "24h": 1440}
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
        handler = request.query_params.get("handler") or None
        health = await self.app.health()
        metrics = await self.app.metrics(_PERIODS[period])
        charted = await self.app.metrics(_PERIODS[period], handler) if handler else metrics
        limits = await self.app.limits(_LIMITS_SHOWN + 1)
        waits = [queue.oldest_wait for queue in health.queues if queue.oldest_wait is not None]
        return self._show(
            request,
            "overview",
            periods=_PERIODS,
            period=period,
            handler=handler,
            concerns=health.concerns,
            queues=health.queues,
            workers=health.workers,
            totals=_totals(health.queues),
            oldest_wait=max(waits, default=None),
            activity=charted.total,
            charts=charts(charted),
            handlers=sorted(metrics.handlers.items(), key=lambda pair: -pair[1].count),
            limits=limits[:_LIMITS_SHOWN],
            has_more_limits=len(limits) > _LIMITS_SHOWN,
        )

    async def job(self, request: Request) -> Response:
        app, prefix = self.app, prefix_of(request)
        job = await app.get(job_id(request.path_params["id"]))
        children = await app.jobs(parent=job.id, limit=_CHILDREN_SHOWN + 1, cut_at=MAX_PREVIEW)
        workflow = await app.workflow(job.id)
        steps = workflow.steps[-_STEPS_SHOWN:] if workflow else []
        return self._show(
            request,
            "job",
            job=job,
            the_list=own_address(prefix, request.query_params.get("list", ""))
            or url(prefix, "jobs"),
            is_delayed=job.waits_for == "its due time",
            explanation=await app.explain(job.id),
            dependencies=await app.dependencies(job.id),
            workflow=workflow,
            shown_steps=steps,
            bars=timeline(steps, job.finished_at),
            output=passages(await app.output(job.id, _EVENTS_SHOWN)),
            children=children[:_CHILDREN_SHOWN],
            has_more_children=len(children) > _CHILDREN_SHOWN,
        )

    async def limits(self, request: Request) -> Response:
        limits = await self.app.limits(_ALL_LIMITS_SHOWN + 1)
        return self._show(
            request,
            "limits",
            limits=limits[:_ALL_LIMITS_SHOWN],
            has_more_limits=len(limits) > _ALL_LIMITS_SHOWN,
            blocked_keys=await self.app.blocked_keys(50),
            fair_keys=await self.app.fair_keys(20),
        )

    async def find(self, request: Request) -> Response:
        wanted = job_id(request.query_params.get("id", ""))
        return RedirectResponse(url(prefix_of(request), f"jobs/{wanted}"), 303)

    async def workers(self, request: Request) -> Response:
        health = await self.app.health()
        return self._show(request, "workers", workers=health.workers, dead=health.dead_workers)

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
        if wants_json(request):
            return JSONResponse({"refusal": f"{sentence(message)}."}, status)
        may_pass = status == 503 and request.method == "GET"
        facts = {"title": title, "message": message, "may_pass": may_pass}
        return render(request, "error", status, read_only=self.read_only, **facts)

    def _show(self, request: Request, page: str, **facts: object) -> Response:
        return render(request, page, 200, read_only=self.read_only, **facts)


def _totals(queues: Iterable[QueueRecord]) -> Counter[JobStatus]:
    totals = Counter(dict.fromkeys(JobStatus, 0))
    for queue in queues:
        totals.update(queue.counts)
    return totals
