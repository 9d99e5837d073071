"""Writing the dashboard's URLs, and reading what they carry."""

import re
import shlex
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


def meta_filter(text: str) -> dict[str, str]:
    """The labels in `tenant=acme city="New York"`, which is quoted as in a shell."""
    try:
        return dict(term.split("=", 1) for term in shlex.split(text))
    except ValueError:
        raise ConfigurationError(
            f'write a meta filter as key=value or key="two words", not {text[:40]!r}'
        ) from None


def meta_term(key: str, value: str) -> str:
    """The filter that finds one label."""
    return f"{shlex.quote(key)}={shlex.quote(value)}"
