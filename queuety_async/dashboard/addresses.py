"""Writing the dashboard's URLs, and reading what they carry."""

import re
from urllib.parse import quote, urlencode

from starlette.requests import Request

from queuety_async import ConfigurationError


def url(prefix: str, path: str = "", /, **query: object) -> str:
    """A path from the host's root, so that no `Host` header or proxy can mislead it."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{prefix}/{path}" + (f"?{urlencode(given)}" if given else "")


def prefix_of(request: Request) -> str:
    """Where the dashboard is mounted."""
    mount = quote(request.scope.get("root_path", "").strip("/"))
    return f"/{mount}" if mount else ""


def job_id(text: str) -> int:
    """An id as someone typed or pasted it."""
    if found := re.fullmatch(r"\s*#?([0-9]{1,30})\s*", text):
        return int(found[1])
    raise ConfigurationError(f"a job's id is a whole number, not {text[:40]!r}")


def own_address(prefix: str, text: str) -> str | None:
    """The address that a form or a link carries, if it is one of the dashboard's."""
    return (
        text
        if re.fullmatch(rf"{re.escape(prefix)}/(?!/)[\w./-]*(\?[\w%+&=.~*,-]*)?", text, re.ASCII)
        else None
    )


def here(request: Request) -> str:
    """This page's address, without the token that may have opened it."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", "").rstrip("/"))
    query = {name: value for name, value in request.query_params.items() if name != "token"}
    return url(prefix_of(request), quote(path.lstrip("/")), **query)
