"""The changes that the dashboard's forms ask for. Each leads on to a page that shows it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from queuety_async import ConfigurationError, Queuety
from queuety_async.dashboard.addresses import job_id, prefix_of, url

_MAX_FORM_BYTES = 1024 * 1024

# A URL names its notice rather than holding it, so that a link cannot put words on the page.
_NOTICES = {
    "retry": "The job is due now.",
    "retry-child": "The job is due now, but its workflow is not waiting for it and will not go on.",
    "cancel": "The job was cancelled.",
    "cancel-gracefully": "The workflow is being cancelled, and may take steps to compensate.",
    "delete": "The job was deleted.",
    "signal": "The signal was sent.",
    "pause": "The queue is paused. Its running jobs will finish.",
    "resume": "The queue is running again.",
}


def notice(query: Mapping[str, str]) -> str | None:
    """What to tell someone whom a change has led to this URL."""
    done, count = query.get("done", ""), query.get("count", "")
    if done == "retry-buried" and count.isdecimal():
        left = query.get("skipped", "")
        also = f" Left {left} alone, whose failure a workflow has dealt with." * left.isdecimal()
        return f"Retried {count} buried job{'' if count == '1' else 's'}.{also}"
    return _NOTICES.get(done)


@dataclass(frozen=True)
class Actions:
    """The endpoints that change something."""

    app: Queuety

    async def retry(self, request: Request) -> Response:
        from_step = _step((await _form(request)).get("from_step"))
        warning = await self.app.retry(target := _target(request), from_step)
        return _go(request, f"jobs/{target}", done="retry-child" if warning else "retry")

    async def run_now(self, request: Request) -> Response:
        await self.app.run_now(target := _target(request))
        return _go(request, f"jobs/{target}", done="retry")

    async def cancel(self, request: Request) -> Response:
        graceful = "graceful" in await _form(request)
        await self.app.cancel(target := _target(request), graceful)
        return _go(request, f"jobs/{target}", done="cancel-gracefully" if graceful else "cancel")

    async def delete(self, request: Request) -> Response:
        await self.app.delete(_target(request))
        return _go(request, "jobs", done="delete")

    async def signal(self, request: Request) -> Response:
        form = await _form(request)
        try:
            payload = json.loads(form.get("payload", "").strip() or "null")
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"the signal's payload is not JSON: {error}") from None
        name = form.get("name", "")
        # An answer to the question on the page must not answer a later one.
        step = _step(form.get("step")) if name in form.get("awaited", "").splitlines() else None
        await self.app.signal(target := _target(request), name, payload, step)
        return _go(request, f"jobs/{target}", done="signal")

    async def retry_buried(self, request: Request) -> Response:
        count = await self.app.retry_buried((await _form(request)).get("queue") or None)
        return _go(request, "", done="retry-buried", count=count, skipped=count.skipped or None)

    async def pause(self, request: Request) -> Response:
        await self.app.pause((await _form(request)).get("queue", ""))
        return _go(request, "", "#queues", done="pause")

    async def resume(self, request: Request) -> Response:
        await self.app.resume((await _form(request)).get("queue", ""))
        return _go(request, "", "#queues", done="resume")


def _target(request: Request) -> int:
    return job_id(request.path_params["id"])


def _step(text: str | None) -> int | None:
    if text and not re.fullmatch(r"\s*[0-9]{1,9}\s*", text):
        raise ConfigurationError(f"a step is a whole number, not {text[:40]!r}")
    return int(text) if text else None


def _go(request: Request, path: str, section: str = "", **query: object) -> Response:
    return RedirectResponse(url(prefix_of(request), path, **query) + section, 303)


async def _form(request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise HTTPException(413, "a form may hold 1 MiB at most")
    return dict(parse_qsl(body.decode(errors="replace")))
