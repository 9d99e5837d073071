"""Reviewing gates: start the reserved jobs that fit, park the rest, and promote the parked.

A job takes its units only as it starts. A parked job stands in the line of the gate that refused
it, out of every claim's way. When there is room it is promoted: made ready again, with its place
in the line kept until it starts.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from queuety_async.limits.decide import Applicant, decide
from queuety_async.limits.demands import Demand, holds_of
from queuety_async.storage.jobs import JobState, Line, Stage
from queuety_async.storage.protocol import TIMERS
from queuety_async.storage.records import Charge, Gate, IfLocked, among
from queuety_async.transitions.lines import Lines, Waiter
from queuety_async.transitions.locking import Rank
from queuety_async.transitions.rounds import Rounds
from queuety_async.transitions.unit import UnitOfWork

_UNPARK_BATCH = 1000
_CHARGES_AT_ONCE = 5000


async def review_gates(unit: UnitOfWork) -> None:
    gates = await _lock_gates(unit)
    if not gates:
        for job_id, (_, max_attempts) in unit.applicants.items():
            unit.start(unit.jobs[job_id], max_attempts, None)
        return
    charges = Counter(unit.charges)
    for demand in charges.elements():
        gates[demand.gate].used += demand.units
    for correction in unit.corrections:
        gate = gates[correction.gate]
        correction.units = max(correction.units, -gate.used)  # it may have been released since
        gate.used += correction.units
    lines = await Lines.read(unit, gates)

    applicants = [
        Applicant(job_id, unit.jobs[job_id].priority, demands, lines.places_of(job_id))
        for job_id, (demands, _) in unit.applicants.items()
    ]
    waiting = [Applicant(job.id, job.priority, [need]) for job, need in _needs(unit, lines.waiters)]
    rounds = Rounds(unit, gates, lines.waiters)
    rounds.give_turns([*applicants, *waiting])
    used = {name: gate.used for name, gate in gates.items()}
    unit.overrides = {name: g.override for name, g in gates.items() if g.override is not None}
    refusals = decide(used, [*applicants, *waiting, *lines.keepers], unit.overrides)
    rounds.move_on(refusals)

    promoted = [job for job in lines.waiters if job.stage == Stage.PARKED and not refusals[job.id]]
    await _promote(unit, gates, promoted)
    for applicant in applicants:
        job = unit.jobs[applicant.id]
        if (refusal := refusals[job.id]) is None:
            unit.start(job, unit.applicants[job.id][1], holds_of(applicant.demands))
            for demand in applicant.demands:
                gates[demand.gate].used += demand.units
            charges.update(d for d in applicant.demands if d.units and not d.is_held)
        else:
            unit.park(job, refusal)
            gates[refusal.gate].parked += 1
            lines.join(job, applicant)

    await _record_charges(unit, gates, charges)
    if lines.plan_reviews(promoted):
        unit.tx.announce(TIMERS)
    await unit.tx.put(list(gates.values()))


async def dissolve_line(unit: UnitOfWork, line: Line) -> bool:
    """Make a batch of a line's jobs ready, to be judged afresh. True if there may be more."""
    unit.locks.next(Rank.OTHER_JOBS)
    jobs = await unit.tx.load(
        among("gate", [line.gate]),
        among("handler", [line.handler]),
        among("need", [line.need or ""]),
        among("stage", [Stage.PARKED.value, Stage.UNSERVED.value]),
        limit=_UNPARK_BATCH,
        if_locked=IfLocked.FAIL,
    )
    for job in unit.track(jobs):
        unit.leave_line(job)
        unit.requeue(job, Stage.READY)
    return len(jobs) == _UNPARK_BATCH


async def _lock_gates(unit: UnitOfWork) -> dict[str, Gate]:
    """Return the gates at which something has changed, with their counters brought up to date."""
    demands = [demand for wanted, _ in unit.applicants.values() for demand in wanted] + unit.charges
    names = {*unit.gates_to_review, *unit.left_line, *unit.parked, *unit.released}
    names.update(correction.gate for correction in unit.corrections)
    if not (names := names.union(demand.gate for demand in demands)):
        return {}
    unit.locks.next(Rank.GATES)
    gates = {gate.name: gate for gate in await unit.tx.lock_or_create(Gate, names)}
    for name, gate in gates.items():
        gate.used -= unit.released[name]
        gate.parked += unit.parked[name]
        gate.capacity = gate.capacity or unit.capacities.get(name, 0)
    for demand in demands:
        gates[demand.gate].capacity = demand.limit
    if any(demand.window for demand in demands) or any(gate.frees_at for gate in gates.values()):
        # A start must not be dated before the expiry that made room for it.
        unit.now = now = await unit.tx.now()
        if due := [name for name, gate in gates.items() if gate.frees_at and gate.frees_at <= now]:
            share = max(_CHARGES_AT_ONCE // len(due), 1)
            for name, units, frees_at in await unit.tx.expire_charges(due, now, share):
                gates[name].used -= units
                gates[name].frees_at = frees_at
    return gates


def _needs(unit: UnitOfWork, waiters: Iterable[Waiter]) -> Iterator[tuple[Waiter, Demand]]:
    """Yield what each job in line asked for when it was parked.

    A property may have raised the limit since. So if a job of the same handler now comes with a
    higher one, the first in line is judged by that. When it is claimed, its stored need no longer
    matches, so its line is dissolved and the rest are judged afresh.
    """
    latest = {
        (demand.gate, unit.jobs[job_id].handler): demand.limit
        for job_id, (demands, _) in unit.applicants.items()
        for demand in demands
    }
    for job in waiters:
        need = Demand.remembered(job.gate or "", job.need)
        if latest and (limit := latest.pop((need.gate, job.handler), 0)) > need.limit:
            need = Demand(need.gate, limit, need.units)
        yield job, need


async def _promote(unit: UnitOfWork, gates: dict[str, Gate], jobs: list[Waiter]) -> None:
    for job in jobs:
        job.stage, job.promoted_at = Stage.READY.value, unit.now
        gates[job.gate or ""].parked -= 1
        unit.announce_ready(job)
    # Those that this unit of work has loaded are saved with the rest of their changes.
    if ids := [job.id for job in jobs if not isinstance(job, JobState)]:
        await unit.tx.promote(ids, unit.now)


async def _record_charges(unit: UnitOfWork, gates: dict[str, Gate], times: Counter[Demand]) -> None:
    charges = [Charge(d.gate, d.units * n, unit.now + (d.window or 0)) for d, n in times.items()]
    for charge in (charges := charges + unit.corrections):
        gate = gates[charge.gate]
        gate.frees_at = min(gate.frees_at or charge.expires_at, charge.expires_at)
    await unit.tx.put(charges)
