"""Seeing the limits, and changing them at run time."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from queuety_async import values
from queuety_async.admin.records import LimitRecord
from queuety_async.errors import ConfigurationError
from queuety_async.limits.demands import is_snooze, is_timed, read_holds
from queuety_async.limits.names import describe, gate_named, limit_name
from queuety_async.runtime import Database
from queuety_async.storage.jobs import JobQuery, JobState
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Charge, Gate, LineTally, Release, among, at_least
from queuety_async.transitions.commit import commit
from queuety_async.transitions.unit import UnitOfWork

_CHARGES_AT_ONCE = 5000
_RUNNING_LOOKED_AT = 2000


async def limits(tx: Transaction, limit: int | None) -> list[LimitRecord]:
    gates = {gate.name: gate for gate in await tx.usage(None)}
    for tally in await tx.find(LineTally):
        gate = gates.setdefault(tally.gate, Gate(tally.gate))
        gate.parked, gate.capacity = gate.parked + tally.jobs, gate.capacity or tally.capacity
    in_use = [g for g in gates.values() if g.used > 0 or g.parked > 0 or g.override is not None]
    shown = sorted(in_use, key=lambda gate: (-gate.parked, gate.name))[:limit]
    times, holders = await frees_at(tx, shown), await _holders(tx, shown)
    pending: Counter[str] = Counter()
    for total in await tx.counts() if holders else ():
        pending[total.handler] += total.pending
    return [
        LimitRecord(
            name=limit_name(gate.name),
            description=describe(gate.name),
            # Snoozes of one key overlap: they do not add up.
            used=min(gate.used, 1) if is_snooze(gate.name) else gate.used,
            capacity=_capacity(gate),
            held_jobs=max(gate.parked, 0),
            overridden=gate.override is not None,
            frees_at=values.instant(times[gate.name]) if gate.name in times else None,
            handlers=sorted(holders[gate.name]),
            other_pending=max(sum(map(pending.__getitem__, holders[gate.name])) - gate.parked, 0),
        )
        for gate in shown
    ]


async def frees_at(tx: Transaction, gates: Sequence[Gate]) -> dict[str, float]:
    """Return when each snooze ends, and when each other gate next gets units back with time."""
    now, times = await tx.now(), {}
    for gate in gates:
        if gate.frees_at is not None and gate.frees_at > now:
            times[gate.name] = gate.frees_at
        elif gate.frees_at is not None and gate.used > 0:
            unexpired = among("gate", [gate.name]), at_least("expires_at", now)
            times |= {c.gate: c.expires_at for c in await tx.find(Charge, *unexpired, limit=1)}
    for charge in await tx.find(Charge, among("gate", [*filter(is_snooze, times)])):
        times[charge.gate] = max(times[charge.gate], charge.expires_at)
    return times


async def set_limit(database: Database, name: str, capacity: int | None) -> None:
    if is_snooze(gate_name := gate_named(name)):
        raise ConfigurationError(f"{name} has no capacity to set: to end the snooze, release it")
    override = None if capacity is None else values.units("capacity", capacity, ConfigurationError)

    async def work(unit: UnitOfWork) -> None:
        (gate,) = await unit.tx.lock_or_create(Gate, [gate_name])
        gate.override = override
        await unit.tx.put([gate])
        unit.gates_to_review.add(gate_name)

    await commit(database, work)


async def release_limit(database: Database, name: str) -> None:
    if not is_timed(gate_name := gate_named(name)):
        raise ConfigurationError(
            f"{name} counts running jobs, so it cannot be released: cancel them, or set its limit"
        )

    async def work(unit: UnitOfWork) -> bool:
        (gate,) = await unit.tx.lock_or_create(Gate, [gate_name])
        expiries = await unit.tx.expire_charges([gate_name], math.inf, _CHARGES_AT_ONCE)
        ((_, units, gate.frees_at),) = expiries
        gate.used -= units
        await unit.tx.put([Release(gate_name, unit.now)])
        await unit.tx.put([gate])
        unit.gates_to_review.add(gate_name)
        return gate.frees_at is not None

    while (await commit(database, work))[0]:
        pass


async def _holders(tx: Transaction, gates: Sequence[Gate]) -> defaultdict[str, set[str]]:
    """Return the handlers of the running jobs that have filled these gates."""
    holders: defaultdict[str, set[str]] = defaultdict(set)
    if full := {g.name for g in gates if g.used >= g.limit(g.capacity) and not is_timed(g.name)}:
        running = await tx.jobs(JobQuery(_RUNNING_LOOKED_AT, status="processing", cut_at=1))
        for job in await tx.find(JobState, among("id", [job.id for job in running])):
            for gate in full.intersection(read_holds(job.holds or "{}")):
                holders[gate].add(job.handler)
    return holders


def _capacity(gate: Gate) -> int | None:
    capacity = gate.limit(gate.capacity)
    return None if capacity >= values.MAX_COUNT else capacity
