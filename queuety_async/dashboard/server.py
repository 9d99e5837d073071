"""The dashboard as a server of its own, behind a random token."""

import os
import re
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from queuety_async import ConfigurationError, Queuety
from queuety_async.dashboard.routes import create_app
from queuety_async.integrations.listening import binding

_SHUTDOWN_GRACE = 5


async def serve(app: Queuety, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve an open app's dashboard until SIGINT or SIGTERM. Call it on the main thread.

    Once the port is bound, `announce` gets the URL, which holds the token that opens it.
    """
    with binding(host, port):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    with listener:
        port = listener.getsockname()[1]
        token = _Token(port)
        config = uvicorn.Config(
            partial(token.remember, create_app(app, authorize=token.is_shown)),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # it would record the token
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_GRACE,
        )
        server = uvicorn.Server(config)
        with _stopping_on_signals(server):
            announce(f"http://{_reachable(host)}:{port}/?token={token.secret}")
            await server.serve([listener])


class _Token:
    """Comes in the first URL, and from then on in a cookie."""

    def __init__(self, port: int) -> None:
        self.secret = os.environ.get(
            "QUEUETY_DASHBOARD_TOKEN", ""
        ).strip() or secrets.token_urlsafe(32)
        if not re.fullmatch(r"[A-Za-z0-9_-]{24,200}", self.secret):
            raise ConfigurationError(
                "QUEUETY_DASHBOARD_TOKEN must be 24 to 200 letters, digits, - or _"
            )
        self._cookie = f"queuety_{port}"  # a host's ports all share its cookies

    async def is_shown(self, request: HTTPConnection) -> bool:
        return self._is_in_url(request) or self._is(request.cookies.get(self._cookie, ""))

    async def remember(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{self._cookie}={self.secret}; Path=/; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        await app(scope, receive, with_cookie if self._is_in_url(HTTPConnection(scope)) else send)

    def _is_in_url(self, request: HTTPConnection) -> bool:
        return self._is(request.query_params.get("token", ""))

    def _is(self, shown: str) -> bool:
        return secrets.compare_digest(shown.encode(), self.secret.encode())


@contextmanager
def _stopping_on_signals(server: uvicorn.Server) -> Iterator[None]:
    """Once stopped, uvicorn raises the signal again, which by default would end the process."""
    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, server.handle_exit))
        yield


def _reachable(host: str) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"[{host}]" if ":" in host else host
