"""Debouncing and collecting: a dispatch is merged into its key's job, until that job starts."""

from collections.abc import Sequence

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from queuety_async.definitions.options import DEBOUNCE, KeyRule
from queuety_async.inserts.parts import items_of, join_parts, with_items
from queuety_async.storage.jobs import JobState, JobStatus, NewJob, Stage
from queuety_async.storage.protocol import TIMERS, Transaction
from queuety_async.storage.records import IfLocked, Key, Part, among

_NOT_DUE = (Stage.SCHEDULED, Stage.ORDERED)
_NEWEST = 2**63 - 1


class Arrival(Struct):
    """A dispatch. Its job is a row already if an application's transaction appended it."""

    job: NewJob | JobState
    fingerprint: int
    rule: KeyRule
    payload: str
    at: float
    expires_at: float | None

    @property
    def place(self) -> int:
        return self.job.id if isinstance(self.job, JobState) else _NEWEST


class _Target(Struct):
    """A job that takes dispatches, and what they have changed."""

    job: NewJob | JobState
    key: Key
    due_at: float
    first: Arrival | None = None  # None if the job was waiting before
    latest: Arrival | None = None  # whose payload it is to have
    items: list[Raw] = []
    last_id: int = 0  # of the rows of its order key, the last that does not come after it


async def merge(
    tx: Transaction, arrivals: Sequence[Arrival], if_locked: IfLocked
) -> list[tuple[int, bool]]:
    """Return the job that covers each, and whether it began that job. Their keys are locked."""
    latest = await _waiting(tx, {arrival.fingerprint for arrival in arrivals}, if_locked)
    targets, covering = list(latest.values()), []
    places = [(a.job.order_key, a.place) for a in arrivals if a.job.order_key is not None]
    before = dict(zip(places, await tx.predecessors(places), strict=True)) if places else {}
    tails: dict[str, _Target] = {}
    for arrival in arrivals:
        rule, target = arrival.rule, latest.get(arrival.fingerprint)
        if (order_key := arrival.job.order_key) is not None and target is not None:
            # Merging must not take a dispatch past another job of its order key.
            is_next = before[order_key, arrival.place] <= target.last_id < arrival.place
            target = target if is_next and tails.get(order_key, target) is target else None
        items = [] if rule.kind == DEBOUNCE else items_of(arrival.payload, rule.field)
        if target is None or not _absorb(target, arrival, items):
            key = Key(arrival.fingerprint, 0, arrival.at, size=len(arrival.payload.encode()))
            key.size -= sum(map(len, items))
            target = _Target(arrival.job, key, arrival.at + rule.wait, arrival, arrival)
            _absorb(target, arrival, items)
            targets.append(target)
            latest[key.fingerprint] = target
        if order_key is not None:
            tails[order_key], is_row = target, arrival.place != _NEWEST
            target.last_id = arrival.place if is_row else before[order_key, _NEWEST]
        covering.append((target, target.first is arrival))
    await _store(tx, targets)
    await tx.put([target.key for target in latest.values()])
    return [(target.key.job_id, is_new) for target, is_new in covering]


async def _waiting(tx: Transaction, keys: set[int], if_locked: IfLocked) -> dict[int, _Target]:
    by_job = {key.job_id: key for key in await tx.find(Key, among("fingerprint", keys))}
    return {
        by_job[job.id].fingerprint: _Target(job, by_job[job.id], job.due_at, last_id=job.id)
        for job in (await tx.load(among("id", by_job), if_locked=if_locked) if by_job else ())
        if job.status == JobStatus.PENDING and job.worker_id is None and job.started_at is None
    }


def _absorb(target: _Target, arrival: Arrival, items: list[Raw]) -> bool:
    """Take as many of `items` as fit. Return whether the target now covers the whole dispatch."""
    key, rule = target.key, arrival.rule
    if rule.kind == DEBOUNCE:
        if arrival.at >= key.last_at:  # or it was overtaken while its transaction was open
            key.last_at, target.latest, target.due_at = arrival.at, arrival, arrival.at + rule.wait
            if rule.max_wait is not None:
                target.due_at = min(target.due_at, key.first_at + rule.max_wait)
        return True
    taken = 0
    for item in items[: rule.size - key.items]:
        if key.size + len(item) + 1 > rule.max_bytes and target.first is not arrival:
            break
        key.size, taken = key.size + len(item) + 1, taken + 1
    target.items += items[:taken]
    key.items += taken
    del items[:taken]
    if items or key.items == rule.size:
        target.due_at = min(target.due_at, arrival.at)
    return not items


async def _store(tx: Transaction, targets: Sequence[_Target]) -> None:
    new, amended, moved, parts, held = [], [], [], [], []
    for target in targets:
        job, key, payload = target.job, target.key, _payload(target)
        expires_at = None if target.latest is None else target.latest.expires_at
        if isinstance(job, NewJob):
            stage = job.stage if job.order_key else Stage.SCHEDULED.value
            new.append((key, replace(job, payload=payload, stage=stage, at=target.due_at)))
            continue
        key.job_id = job.id
        if payload:
            amended.append((job.id, payload, expires_at))
        elif target.items:
            items = msgspec.json.encode(target.items).decode()
            parts.append(Part(job.id, key.items - len(target.items), items))
        if target.first is not None:
            job.due_at = target.due_at  # its resolver saves it
        elif job.stage not in _NOT_DUE:  # it keeps its place at a limit, or before the workers
            held.append(job.id)
            tx.announce(job.queue)  # a claim may have passed over it while it was locked
        elif job.due_at != target.due_at:
            if target.due_at < job.due_at:
                tx.announce(TIMERS)
            moved.append(replace(job, due_at=target.due_at))
    for (key, _), job_id in zip(new, await tx.insert([job for _, job in new]), strict=True):
        key.job_id = job_id
    await tx.amend(amended)
    await tx.put(parts)
    await join_parts(tx, {part.job_id for part in parts}.intersection(held))
    await tx.save(moved)


def _payload(target: _Target) -> str:
    """Return the job's whole payload, if these dispatches decide it."""
    if (latest := target.latest) is None:
        return ""
    is_debounced = latest.rule.kind == DEBOUNCE
    return (
        latest.payload
        if is_debounced
        else with_items(latest.payload, latest.rule.field, target.items)
    )
