"""From a form to an action, and from its sentence to an answer.

The page's script asks for JSON and stays where it is. Without it, the answer leads back to the
page, and the sentence goes in a cookie: in the address, any link could put words on the page.
"""

from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, quote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response

from queuety_async.dashboard.actions import Form
from queuety_async.dashboard.addresses import job_id, own_address, prefix_of, url

NOTICE_COOKIE = "queuety_notice"
_MAX_FORM_BYTES = 1024 * 1024


def wants_json(request: Request) -> bool:
    return request.headers.get("accept") == "application/json"


async def post(action: Callable[[Form], Awaitable[str]], request: Request) -> Response:
    form, prefix = await _form(request) | request.path_params, prefix_of(request)
    notice = await action(form)
    home = "" if "id" not in request.path_params else f"jobs/{job_id(form['id'])}"
    if home and request.scope["path"].endswith("/delete"):
        home = "jobs"
    location = own_address(prefix, form.get("back", "")) or url(prefix, home)
    stays = wants_json(request) and home != "jobs"
    response: Response = RedirectResponse(location, 303)
    if wants_json(request):
        response = JSONResponse({"notice": notice, "location": None if stays else location})
    if not stays:
        words = quote(notice[:500], errors="replace")
        response.set_cookie(NOTICE_COOKIE, words, 30, path=prefix or "/", httponly=True)
    return response


async def _form(request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise HTTPException(413, "a form may hold 1 MiB at most")
    return dict(parse_qsl(body.decode(errors="replace")))
