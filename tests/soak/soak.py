"""One soak on one backend, from an empty database to its figures."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, suppress
from random import Random
from statistics import median

from tests.soak.checker import Checker, read_tables
from tests.soak.faults import Saboteur
from tests.soak.rules import WRITES
from tests.support.postgres import ThrowawayPostgres
from tests.support.processes import Fleet, exit_code
from tests.support.queues import Database

_DRAINING = 120


async def soak(backend, folder, *, jobs, rate, seed):
    """Gives the figures, by name, and the problems."""
    with ExitStack() as stack:
        server = stack.enter_context(ThrowawayPostgres()) if backend == "postgres" else None
        database = Database(backend, server.url if server else f"sqlite:///{folder / 'jobs.db'}")
        await database.app().migrate()
        await database.sql(f"create table {WRITES} (job_id bigint)")
        fleet = stack.enter_context(Fleet(database, folder))

        began = time.monotonic()
        saboteur = Saboteur(fleet, server, Random(seed), jobs, rate)
        # Whatever a run that is out of time has left undone shows as a problem.
        with suppress(TimeoutError):
            async with asyncio.timeout(4 * jobs / rate + _DRAINING):
                await saboteur.run()
                async with asyncio.timeout(_DRAINING):
                    await _drained(database)
        seconds = time.monotonic() - began
        for worker in saboteur.workers:
            worker.terminate()
        for worker in saboteur.workers:
            await exit_code(worker)

        checker = Checker(fleet.journal, saboteur.faults, *await read_tables(database))
        if len(checker.returned) < jobs:
            checker.problems.append(f"only {len(checker.returned):,} jobs were sent in time")
        checker.problems += await _miscounts(database)
    return _figures(checker, saboteur.faults, seconds), checker.problems


async def _drained(database):
    left = "select 1 from {jobs} where handler <> 'tick' union all select 1 from {notices} limit 1"
    while await database.sql(left):
        await asyncio.sleep(0.2)


async def _miscounts(database):
    statuses = "select status from {jobs} union all select status from {history}"
    rows = dict(await database.sql(f"select status, count(*) from ({statuses}) as s group by 1"))
    async with database.app() as app:
        counted = {str(status): count for status, count in (await app.stats()).items() if count}
    return [] if counted == rows else [f"stats() gives {counted}, but the rows are {rows}"]


def _figures(checker, faults, seconds):
    return {
        "seconds": f"{seconds:.0f}",
        "faults": _listed(Counter(fault.kind for fault in faults)),
        "ids returned to producers": f"{len(checker.returned):,}",
        "of them lost": f"{len({*checker.returned} - checker.rows.keys()):,}",
        "dispatches refused in a fault": f"{len(checker.events['refused']):,}",
        "jobs, with children and ticks": _listed(Counter(r.status for r in checker.rows.values())),
        "runs": f"{sum(map(len, checker.runs.values())):,}",
        "runs repeated by a fault": _listed(checker.repeats),
        "transaction() writes": f"{checker.writes.total():,} by {len(checker.writes):,} jobs",
        "from SIGKILL to the next run": _spread(checker.recoveries),
        "problems": f"{len(checker.problems):,}",
    }


def _spread(seconds):
    if not seconds:
        return "no job was hit"
    return f"median {median(seconds):.1f} s, longest {max(seconds):.1f} s, later faults included"


def _listed(counts):
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.most_common())
    return f"{counts.total():,} ({parts})" if parts else "0"
