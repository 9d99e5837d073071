"""A small queue with a job in every state, stored as SQL for each released schema version.

After adding a migration, run `python -m tests.storage.released.sample` and commit the new files.
Those of released versions never change.
"""

import asyncio
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from queuety_async import Bury, Queuety, Workflow, current_job
from queuety_async.storage.jobs import Claim
from queuety_async.storage.records import Lease
from tests.support.postgres import ThrowawayPostgres, find_programs
from tests.support.queues import advance

SCHEMA = "released_sample"
WRITTEN_AT = 1_800_000_000
COUNTS = {"pending": 9, "processing": 1, "completed": 2, "buried": 1, "cancelled": 1}
APP = {}


@dataclass
class Approval(Workflow):
    handler_name = "sample.approval"
    max_cost_units = 5

    async def handle(self):
        echoed = await self.run(APP["app"].dispatch("sample.echo", {"n": 2}))
        return [echoed, await self.wait_for_signal("approve")]


async def echo(payload):
    await current_job().progress(1, 1)
    if payload["n"] < 0:
        raise Bury("negative")
    return payload["n"]


def register(app):
    APP["app"] = app
    app.register("sample.echo", echo)


async def now(app):
    return await app._runtime.database.read(lambda tx: tx.now())


async def fill(app):
    def job(n):
        return app.dispatch("sample.echo", {"n": n})

    await advance(app, WRITTEN_AT - await now(app))
    await app.batch([job(1).with_meta(tenant="a"), job(-1), Approval()])
    await app.flush()
    await app.cancel(await job(3))
    await job(4)
    storage = app._runtime.database.storage
    await storage.write(lambda tx: tx.put([Lease(1, 0, "gone", 1, 0, 0, WRITTEN_AT + 30, "{}")]))
    await storage.exchange({}, Claim(1, 0, 1, 1, ["default"], ["sample.echo"]))
    await app.pause("paused")
    await job(5).on_queue("paused")
    await job(6).delay(600)
    await job(7).unique()
    await app.chain([job(8), job(9)]).dispatch()
    await app.batch([job(n).concurrency_group("one", 1) for n in (10, 11, 12)])


async def write(url):
    app = Queuety(url, schema=SCHEMA)
    register(app)
    async with app:
        await fill(app)
    return len(app.migration_sql())


def save(version, backend, lines):
    here = Path(__file__).parent
    text = "".join(f"{line}\n" for line in lines if not line.startswith(("--", "\\")))
    text = re.sub("\n{3,}", "\n\n", text.replace(f"{here.parents[2]}/", ""))  # from a traceback
    (here / f"{version:04}.{backend}.sql").write_text(text)


def main():
    with tempfile.TemporaryDirectory() as folder:
        version = asyncio.run(write(f"sqlite:///{folder}/sample.db"))
        with closing(sqlite3.connect(f"{folder}/sample.db")) as connection:
            save(version, "sqlite", connection.iterdump())
    with ThrowawayPostgres() as server:
        asyncio.run(write(server.url))
        command = [find_programs() / "pg_dump", "--inserts", "--no-owner", "-n", SCHEMA, server.url]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        save(version, "postgres", dump.splitlines())


if __name__ == "__main__":
    main()
