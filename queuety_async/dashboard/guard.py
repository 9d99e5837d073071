"""What every request passes first: authorisation, and the refusal of changes from other sites."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuety_async import ConfigurationError

Authorize = Callable[[Request], bool | Awaitable[bool]]

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # With no-referrer, browsers would send our own forms with the origin "null".
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "private, no-cache",
}
_NOT_AUTHORIZED = (
    "You are not authorised to see this dashboard. If `queuety-async dashboard` started it, "
    "open the whole URL that the command printed, with its token."
)


@dataclass(frozen=True)
class Guard:
    """Lies outside the dashboard's own app, so `authorize` sees the host's `request.app`."""

    app: ASGIApp
    authorize: Authorize
    read_only: bool

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        respond = self.app
        if scope["type"] == "http":
            scope = _with_whole_path(scope)
            try:
                await self._check(Request(scope))
            except HTTPException as refusal:
                respond = PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
        await respond(scope, receive, with_headers)

    async def _check(self, request: Request) -> None:
        if not await self._is_authorized(request):
            raise HTTPException(403, _NOT_AUTHORIZED)
        if request.method in ("GET", "HEAD"):
            return
        if self.read_only:
            raise HTTPException(403, "This dashboard is read-only.")
        if not _is_same_origin(request.headers):
            raise HTTPException(403, "Changes are taken only from the dashboard's own pages.")

    async def _is_authorized(self, request: Request) -> bool:
        answer: object
        if inspect.iscoroutinefunction(self.authorize):
            answer = self.authorize(request)
        else:
            answer = await run_in_threadpool(self.authorize, request)
        if inspect.isawaitable(answer):
            answer = await answer
        # A redirect to a login page is truthy, and must not be taken for a yes.
        if answer and answer is not True:
            raise ConfigurationError(f"authorize must return a bool, not {type(answer).__name__}")
        return answer is True


def _with_whole_path(scope: Scope) -> Scope:
    """`FastAPI(root_path=...)` leaves a proxy's prefix out of the path, which a mount needs."""
    if scope["path"].startswith(scope.get("root_path", "")):
        return scope
    return {**scope, "path": scope.get("app_root_path", scope["root_path"]) + scope["path"]}


def _is_same_origin(headers: Headers) -> bool:
    if (site := headers.get("sec-fetch-site")) is not None:
        return site == "same-origin"
    # Browsers send the header above only to HTTPS and loopback addresses.
    try:
        return urlsplit(headers.get("origin", "")).netloc == (headers.get("host") or None)
    except ValueError:
        return False
