"""From a template and its facts to a response."""

from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from queuety_async.dashboard import formats
from queuety_async.dashboard.actions import notice
from queuety_async.dashboard.addresses import meta_term, prefix_of, url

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
    "NOTHING": formats.NOTHING,
    "MAX_SHOWN": formats.MAX_SHOWN,
}
_TEMPLATES.filters |= {
    "counted": formats.counted,
    "duration": formats.duration,
    "excerpt": formats.excerpt,
    "number": formats.number,
    "percent": formats.percent,
    "preview": formats.preview,
    "relative": formats.relative,
    "sentence": formats.sentence,
    "utc": formats.utc,
}


def render(request: Request, page: str, status_code: int = 200, **facts: object) -> HTMLResponse:
    """A page, which no cache may keep: it can show payloads."""
    html = _TEMPLATES.get_template(f"{page}.html").render(
        facts, url=partial(url, prefix_of(request)), notice=notice(request.query_params)
    )
    body = html.encode(errors="backslashreplace")
    return HTMLResponse(body, status_code, {"cache-control": "no-store"})
