"""Storing jobs under their keys' rules: unique, debounced, collected and ordered.

A rule needs its key's lock, which an application's transaction must never wait for. There the job
is only appended, as unresolved, and `transitions/keys.py` applies the same rule after the commit.
"""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from queuety_async.definitions.options import PURGED
from queuety_async.inserts.draft import Draft
from queuety_async.inserts.merging import Arrival, merge
from queuety_async.inserts.parts import split
from queuety_async.limits.demands import UNRESOLVED
from queuety_async.storage.jobs import NewJob, Stage
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import IfLocked, Key, among

log = logging.getLogger("queuety_async.jobs")

ORDERED = "ordered"

Stored = tuple[int, bool]  # the id that covers a dispatch, and whether that job is new


async def insert_keyed(tx: Transaction, run: Sequence[Draft], kind: str | None) -> list[Stored]:
    """Store drafts whose rules are all of this kind."""
    if kind is None:
        jobs = [_deferred(tx, d.job, ORDERED) if d.job.order_key else d.job for d in run]
        return [(job_id, True) for job_id in await tx.insert(jobs)]
    if run[0].rule is not None and run[0].rule.merges:
        return await _insert_merged(tx, run)
    return await _insert_unique(tx, [draft.job for draft in run], kind)


async def find_twins(
    tx: Transaction,
    until: str,
    dispatches: Sequence[tuple[int, int | None]],
    *,
    unresolved_too: bool,
) -> dict[int, int]:
    """Return the twin of each fingerprint that has one, given (fingerprint, parent id) pairs."""
    keys = {key for key, _ in dispatches}
    twins = await tx.twins(keys, until, unresolved_too=unresolved_too)
    if until == PURGED:
        twins |= {k.fingerprint: k.job_id for k in await tx.find(Key, among("fingerprint", keys))}
    own = {key: parent for key, parent in dispatches if parent and twins.get(key) == parent}
    if own and until == PURGED:
        news = "job %d dispatched its own key with until='purged', so no successor was added"
        for parent in own.values():
            log.warning(news, parent)
    elif own:  # a job that dispatches its successor is not that one's twin
        twins = {key: twin for key, twin in twins.items() if key not in own}
        twins |= await tx.twins(own, until, unresolved_too=unresolved_too, besides=own.values())
    return twins


async def remember_twins(tx: Transaction, until: str, ids: dict[int, int]) -> None:
    """History has no index of fingerprints, so that other jobs need not pay for one."""
    if until == PURGED and not tx.defers_keys:
        await tx.put([Key(key, job_id) for key, job_id in ids.items()])


async def remember_ended(tx: Transaction, ids: dict[int, int]) -> None:
    """A job that ends before its key is resolved is a twin all the same, if it has none itself."""
    await tx.lock_keys(ids.keys())
    twins = await find_twins(tx, PURGED, [(key, None) for key in ids], unresolved_too=False)
    await remember_twins(tx, PURGED, ids | twins)


async def _insert_unique(tx: Transaction, jobs: list[NewJob], until: str) -> list[Stored]:
    dispatches = [(job.fingerprint, job.parent_id) for job in jobs]
    ids = await find_twins(tx, until, dispatches, unresolved_too=True)
    firsts = {job.fingerprint: job for job in reversed(jobs)}
    new = [job for job in jobs if job.fingerprint not in ids and firsts[job.fingerprint] is job]
    added = await tx.insert([_deferred(tx, job, until) for job in new])
    fresh = dict(zip((job.fingerprint for job in new), added, strict=True))
    await remember_twins(tx, until, ids := ids | fresh)
    return [
        (ids[j.fingerprint], j.fingerprint in fresh and firsts[j.fingerprint] is j) for j in jobs
    ]


async def _insert_merged(tx: Transaction, run: Sequence[Draft]) -> list[Stored]:
    now, arrivals, ends = await tx.now(), list[Arrival](), []
    for draft in run:
        job, rule = draft.job, draft.rule
        assert rule is not None
        expires_at = None if job.expires_in is None else now + job.expires_in
        for payload in split(job.payload, rule):
            arrivals.append(Arrival(job, job.fingerprint, rule, payload, now, expires_at))
        ends.append(len(arrivals) - 1)
    if tx.defers_keys:
        jobs = [
            (replace(a.job, payload=a.payload), a.rule.kind)
            for a in arrivals
            if isinstance(a.job, NewJob)
        ]
        ids = await tx.insert([_deferred(tx, *job) for job in jobs])
        return [(ids[end], True) for end in ends]
    stored = await merge(tx, arrivals, IfLocked.WAIT)
    return [stored[end] for end in ends]


def _deferred(tx: Transaction, job: NewJob, kind: str) -> NewJob:
    if not tx.defers_keys:
        return job
    need = f"{kind} {job.fingerprint} {len(job.payload)}"
    return replace(job, stage=Stage.UNRESOLVED.value, gate=UNRESOLVED, need=need)
