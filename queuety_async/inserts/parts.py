"""The items of a collected job. They are appended as parts, so adding one rewrites no other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import batched

import msgspec
from msgspec import Raw

from queuety_async.definitions.options import COLLECT, KeyRule, collected_field
from queuety_async.storage.jobs import JobQuery, StoredJob
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Part, among

_JOINED_AT_ONCE = 50

_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode


def items_of(payload: str, field: str) -> list[Raw]:
    return _read_items(_read_fields(payload)[field])


def with_items(payload: str, field: str, items: Sequence[Raw]) -> str:
    return msgspec.json.encode(_read_fields(payload) | {field: items}).decode()


def split(payload: str, rule: KeyRule) -> Iterable[str]:
    """Cut a payload that has more items than one job may."""
    if rule.kind != COLLECT or len(items := items_of(payload, rule.field)) <= rule.size:
        return [payload]
    return [
        with_items(payload, rule.field, some) for some in batched(items, rule.size, strict=False)
    ]


async def show_parts(tx: Transaction, jobs: Sequence[StoredJob]) -> None:
    """Add to whole payloads the items that have been collected for them so far."""
    if ids := [job.id for job in jobs if job.finished_at is None and collected_field(job.options)]:
        for job, payload in _joined(jobs, await tx.find(Part, among("job_id", ids))):
            job.payload = payload


async def join_parts(tx: Transaction, ids: Collection[int]) -> None:
    """Move the parts of these locked jobs into their payloads."""
    for some in batched(ids, _JOINED_AT_ONCE, strict=False):
        if parts := await tx.take(Part, among("job_id", some)):
            jobs = await tx.jobs(JobQuery(len(some), ids=[*{part.job_id for part in parts}]))
            await tx.amend([(job.id, payload, None) for job, payload in _joined(jobs, parts)])


def _joined(jobs: Iterable[StoredJob], parts: Iterable[Part]) -> Iterator[tuple[StoredJob, str]]:
    added: defaultdict[int, list[Raw]] = defaultdict(list)
    for part in sorted(parts, key=lambda part: part.number):
        added[part.job_id] += _read_items(part.items)
    for job in jobs:
        if job.id in added and (field := collected_field(job.options)):
            try:
                items = items_of(job.payload, field) + added[job.id]
            except msgspec.DecodeError, KeyError:
                continue  # it was cut short for a list, or spoiled by hand
            yield job, with_items(job.payload, field, items)
