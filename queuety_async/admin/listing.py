"""Listing, counting and grouping the jobs that match a filter."""

from collections import Counter
from contextlib import aclosing

from msgspec.structs import replace

from queuety_async import values
from queuety_async.admin.filters import Filter, error_signature, resolved
from queuety_async.admin.queries import records_of
from queuety_async.admin.records import BuriedGroup, BuriedGroups, JobCount, JobList
from queuety_async.admin.scans import Scan
from queuety_async.runtime import Database, Runtime
from queuety_async.storage.jobs import JobStatus, StoredJob

_AT_ONCE = 2000


async def list_jobs(
    runtime: Runtime,
    database: Database,
    wanted: Filter,
    limit: int,
    cut_at: int | None,
    within: float | None,
) -> JobList:
    # One more character is read, to tell what was cut from what just fits.
    cut_at = None if cut_at is None else cut_at + 1
    if wanted.query.handler or wanted.query.queue or wanted.query.status:
        wanted, there_are = await resolved(database, wanted)
        limit = min(limit, there_are)  # so that the search ends at the last of them
        completed = wanted.of_status(JobStatus.COMPLETED)
        if completed and (await resolved(database, completed))[1] == there_are:
            wanted = completed  # which spares it the backlog
    found: list[StoredJob] = []
    now = await database.read(lambda tx: tx.now())
    scan = Scan(database, wanted, within)
    if within is None and wanted.error is None and wanted.query.search is None:
        query = replace(wanted.query, limit=limit, cut_at=cut_at)
        found = await database.read(lambda tx: tx.jobs(query))  # from one snapshot
    elif limit:
        async with aclosing(scan.jobs(_AT_ONCE if wanted.error else limit, cut_at)) as batches:
            async for jobs in batches:
                if len(found := found + jobs) >= limit:
                    break
    listed = JobList(await records_of(runtime, database, found[:limit], cut_at))
    listed.stopped_at, listed.read_at = scan.stopped_at, values.instant(now)
    return listed


async def count(database: Database, wanted: Filter, within: float | None) -> JobCount:
    wanted, there_are = await resolved(database, wanted)
    scan = Scan(database, wanted, within)
    counted = JobCount(there_are if wanted.is_tallied or not there_are else await scan.count())
    counted.stopped_at = scan.stopped_at
    return counted


async def buried_groups(database: Database, wanted: Filter, within: float | None) -> BuriedGroups:
    newest: dict[tuple[str, str], int] = {}
    sizes: Counter[tuple[str, str]] = Counter()
    found = BuriedGroups()
    if (buried := wanted.of_status(JobStatus.BURIED)) is not None:
        scan = Scan(database, (await resolved(database, buried))[0], within)
        async for jobs in scan.jobs(_AT_ONCE, 1):
            for job in jobs:
                newest.setdefault(kind := (job.handler, error_signature(job.note)), job.id)
                sizes[kind] += 1
        found.stopped_at = scan.stopped_at
    found += (BuriedGroup(*kind, size, newest[kind]) for kind, size in sizes.most_common())
    return found
