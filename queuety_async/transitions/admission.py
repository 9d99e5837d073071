"""Limits in the database: start the reserved jobs that fit, park the rest, promote the parked.

A job takes its units only as it starts. A parked job stands in the line of the gate that refused
it, out of every claim's way. When there is room it is promoted: made ready again, with its place
in the line kept until a worker takes it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from queuety_async.limits.decide import Applicant, decide
from queuety_async.limits.demands import Demand
from queuety_async.storage.jobs import JobState, Line, Stage
from queuety_async.storage.records import Hold, Pause, among
from queuety_async.transitions.unit import AlarmKind, UnitOfWork

# A promoted job that nobody takes for this long is in an unserved or busy queue. From then on,
# and at once if its queue is paused, it keeps no room from the jobs of other queues.
PROMOTION_LAPSE = 2.0
_MAX_DEPTH = 200
_UNPARK_BATCH = 1000


async def review_gates(unit: UnitOfWork) -> None:
    capacities = await _release_holds(unit)
    if not capacities:
        for job_id, (_, max_attempts) in unit.applicants.items():
            unit.start(unit.jobs[job_id], max_attempts)
        return
    usage = await unit.tx.usage(capacities.keys())
    if any(demand.window for demands, _ in unit.applicants.values() for demand in demands):
        # A start must not be dated before the expiry that made room for it.
        unit.now = await unit.tx.now()
    used = {gate.gate: gate.units for gate in usage}
    frees_at = {gate.gate: gate.frees_at for gate in usage if gate.frees_at is not None}
    heads = await _heads(unit, capacities, used)
    paused = await _paused_rivals(unit, heads)
    in_line = _keeping_room(unit, heads, paused)

    applicants = [
        Applicant(job_id, unit.jobs[job_id].priority, demands)
        for job_id, (demands, _) in unit.applicants.items()
    ]
    applicants += (
        Applicant(job.id, job.priority, [demand]) for job, demand in _needs(unit, in_line)
    )
    refusals = decide(used, applicants)

    for job in in_line:
        if job.stage == Stage.PARKED and refusals[job.id] is None:
            unit.track([job])
            job.stage, job.promoted_at = Stage.READY.value, unit.now
    for job_id, (_, max_attempts) in unit.applicants.items():
        job = unit.jobs[job_id]
        if (refusal := refusals[job_id]) is None:
            job.gated = job.watched = True  # so that its end releases its holds
            unit.start(job, max_attempts)
        else:
            unit.requeue(job, Stage.PARKED)
            job.gate, job.need, job.gated = refusal.gate, refusal.need, True
            in_line.append(job)

    holds = _holds_of_admitted(unit)
    await unit.tx.put(holds)
    for hold in holds:
        if hold.expires_at is not None:
            frees_at.setdefault(hold.gate, hold.expires_at)
    _set_alarms(unit, in_line, frees_at, paused)


async def unpark(unit: UnitOfWork, line: Line) -> bool:
    """Make a batch of a line's jobs ready, to be judged afresh. True if there may be more."""
    jobs = await unit.tx.load(
        among("gate", [line.gate]),
        among("handler", [line.handler]),
        among("need", [line.need or ""]),
        among("stage", [Stage.PARKED.value, Stage.UNSERVED.value]),
        limit=_UNPARK_BATCH,
    )
    for job in unit.track(jobs):
        unit.leave_line(job)
        unit.requeue(job, Stage.READY)
    return len(jobs) == _UNPARK_BATCH


async def _release_holds(unit: UnitOfWork) -> dict[str, int | None]:
    """Return the gates at which something has changed, each with its capacity if that is known."""
    capacities: dict[str, int | None] = dict.fromkeys([*unit.gates_to_review, *unit.left_line])
    await unit.tx.put(unit.timed_holds)
    if unit.done_holding:
        for hold in await unit.tx.take(Hold, among("job_id", unit.done_holding)):
            capacities[hold.gate] = hold.capacity
    for demands, _ in unit.applicants.values():
        for demand in demands:
            capacities[demand.gate] = demand.limit if demand.units else None
    return capacities


async def _heads(
    unit: UnitOfWork, capacities: Mapping[str, int | None], used: Mapping[str, int]
) -> list[JobState]:
    """As many of each line as could fit, and one more, which may be keeping room for itself."""
    depths = {}
    for gate, capacity in capacities.items():
        room = _MAX_DEPTH if capacity is None else max(capacity - used.get(gate, 0), 0)
        depths[gate] = min(room, _MAX_DEPTH) + 1 + unit.left_line[gate]
    heads = []
    for stored in await unit.tx.heads(depths):
        job = unit.jobs.get(stored.id, stored)
        if job.gate == stored.gate and job.stage != Stage.UNSERVED:
            heads.append(job)
    return heads


async def _paused_rivals(unit: UnitOfWork, heads: Collection[JobState]) -> set[str]:
    """The paused queues, where several compete. A queue on its own is in nobody's way."""
    queues = {job.queue for job in heads} | {unit.jobs[id].queue for id in unit.applicants}
    if not heads or len(queues) == 1:
        return set()
    return {pause.queue for pause in await unit.tx.find(Pause, among("queue", queues))}


def _keeping_room(unit: UnitOfWork, heads: Iterable[JobState], paused: set[str]) -> list[JobState]:
    """Each queue's part of each line, up to its first job whose promotion has lapsed."""
    in_line = []
    lapsed = set()
    for job in heads:
        if _is_unclaimed(job) and _lapses_at(job, paused) <= unit.now:
            lapsed.add((job.gate, job.queue))
        if (job.gate, job.queue) not in lapsed:
            in_line.append(job)
    return in_line


def _needs(unit: UnitOfWork, in_line: Iterable[JobState]) -> Iterator[tuple[JobState, Demand]]:
    """Yield what each job in line asked for when it was parked.

    A property may have raised the limit since. So if a job of the same handler now comes with a
    higher one, the first in line is judged by that. Its worker then finds out, and frees the rest.
    """
    latest = {
        (demand.gate, unit.jobs[job_id].handler): demand.limit
        for job_id, (demands, _) in unit.applicants.items()
        for demand in demands
    }
    for job in in_line:
        need = Demand.remembered(job.gate or "", job.need)
        limit = max(latest.pop((need.gate, job.handler), 0), need.limit)
        yield job, Demand(need.gate, limit, need.units)


def _holds_of_admitted(unit: UnitOfWork) -> list[Hold]:
    holds = []
    timed: Counter[Demand] = Counter()
    for job_id, (demands, _) in unit.applicants.items():
        for demand in demands if job_id in unit.admitted else ():
            if demand.window is None and demand.units:
                holds.append(Hold(demand.gate, demand.units, demand.limit, job_id))
            elif demand.units:
                timed[demand] += demand.units
    return holds + [
        Hold(demand.gate, units, demand.limit, None, unit.now + (demand.window or 0))
        for demand, units in timed.items()
    ]


def _set_alarms(
    unit: UnitOfWork, in_line: Collection[JobState], frees_at: Mapping[str, float], paused: set[str]
) -> None:
    """A job's end or claim brings a review by itself. An expiry or a lapse needs an alarm."""
    lines = defaultdict(list)
    for job in in_line:
        lines[job.gate or ""].append(job)
    for gate, jobs in lines.items():
        waiting = {job.queue for job in jobs if job.stage == Stage.PARKED}
        times = [frees_at[gate]] if waiting and gate in frees_at else []
        times += (
            _lapses_at(job, paused)
            for job in jobs
            if job.stage == Stage.READY and waiting - {job.queue}
        )
        if times:
            unit.set_alarm(AlarmKind.GATE, gate, max(min(times), unit.now))


def _lapses_at(job: JobState, paused: set[str]) -> float:
    return (
        0
        if job.queue in paused and _is_unclaimed(job)
        else (job.promoted_at or 0) + PROMOTION_LAPSE
    )


def _is_unclaimed(job: JobState) -> bool:
    return job.stage == Stage.READY and job.worker_id is None
