"""`with app:` at import, under real WSGI servers."""

import asyncio
import sysconfig
from pathlib import Path

import pytest

from tests.support.processes import ROOT
from tests.support.servers import serving

pytestmark = pytest.mark.slow

MODULE = "tests.hosts.wsgi_app"
GUNICORN = f"gunicorn {MODULE} --workers 2 --bind 127.0.0.1:PORT"
UWSGI = f"uwsgi --module {MODULE} --processes 2 --need-app --http-socket 127.0.0.1:PORT"
SERVERS = {
    "gunicorn": GUNICORN,
    "gunicorn preloading": f"{GUNICORN} --preload",
    "gevent": f"{GUNICORN} -k gevent",
    "gevent preloading": f"{GUNICORN} -k gevent --preload",
    "uwsgi": UWSGI,
    "uwsgi with a master and threads": f"{UWSGI} --master --threads 4",
}
# `serving` runs Python, and gives it the port as a last argument.
LAUNCH = """
import os, sys
_, *words, port = sys.argv
os.execv(words[0], [word.replace("PORT", port) for word in words])
"""


@pytest.mark.parametrize("name", SERVERS)
async def test_every_request_dispatches(app, database, name, tmp_path):
    program, *arguments = SERVERS[name].split()
    program = Path(sysconfig.get_path("scripts"), program)
    launch = "-c", LAUNCH, program, *arguments
    env = database.env | {"HOME": str(tmp_path)}  # gunicorn keeps a control socket there
    async with serving(*launch, cwd=ROOT, env=env) as (_, client):
        close = {"Connection": "close"}
        replies = await asyncio.gather(*(client.get("/", headers=close) for _ in range(40)))
    ids = {int(reply.text) for reply in replies}
    assert len(ids) == 40 and ids <= {job.id for job in await app.jobs(handler="work")}
