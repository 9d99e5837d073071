"""From a template and its facts to a response."""

from functools import partial
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from queuety_async.dashboard import formats, states
from queuety_async.dashboard.addresses import here, prefix_of, url
from queuety_async.dashboard.filters import meta_term
from queuety_async.dashboard.posting import NOTICE_COOKIE
from queuety_async.values import counted

_TEMPLATES = Environment(
    loader=PackageLoader("queuety_async.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "meta_term": meta_term,
    "states": states,
    "NOTHING": formats.NOTHING,
    "MAX_SHOWN": formats.MAX_SHOWN,
}
_TEMPLATES.filters |= {
    "counted": counted,
    "duration": formats.duration,
    "excerpt": formats.excerpt,
    "in_zone": formats.in_zone,
    "job_numbers": formats.job_numbers,
    "number": formats.number,
    "percent": formats.percent,
    "preview": formats.preview,
    "relative": formats.relative,
    "sentence": formats.sentence,
    "utc": formats.utc,
}


def render(request: Request, page: str, status_code: int = 200, **facts: object) -> HTMLResponse:
    """A page, which no cache may keep: it can show payloads."""
    prefix, notice = prefix_of(request), unquote(request.cookies.get(NOTICE_COOKIE, ""))
    html = _TEMPLATES.get_template(f"{page}.html").render(
        facts, url=partial(url, prefix), here=here(request), notice=notice
    )
    body = html.encode(errors="backslashreplace")
    response = HTMLResponse(body, status_code, {"cache-control": "no-store"})
    if notice:
        response.delete_cookie(NOTICE_COOKIE, prefix or "/")
    return response
