"""Limits in the database: start the reserved jobs that fit, park the rest, promote the parked.

A job takes its units only as it starts. A parked job stands in the line of the gate that refused
it, out of every claim's way. When there is room it is promoted: made ready again, with its place
in the line kept until a worker takes it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from queuety_async.ledger.ledger import AlarmKind, Ledger
from queuety_async.limits.decide import Applicant, decide
from queuety_async.limits.demands import Demand
from queuety_async.storage.jobs import JobState, Line, Stage
from queuety_async.storage.records import Hold, among

# A promoted job that nobody takes for this long is in a paused, unserved or busy queue. From
# then on it keeps no room from the jobs of other queues.
PROMOTION_LAPSE = 2.0
_MAX_DEPTH = 200
_UNPARK_BATCH = 1000


async def review_gates(ledger: Ledger) -> None:
    capacities = await _release_holds(ledger)
    if not capacities:
        for job_id, (_, max_attempts) in ledger.applicants.items():
            ledger.start(ledger.jobs[job_id], max_attempts)
        return
    usage = await ledger.tx.usage(capacities.keys())
    used = {gate.gate: gate.units for gate in usage}
    frees_at = {gate.gate: gate.frees_at for gate in usage if gate.frees_at is not None}
    in_line = await _heads(ledger, capacities, used)

    applicants = [
        Applicant(job_id, ledger.jobs[job_id].priority, demands)
        for job_id, (demands, _) in ledger.applicants.items()
    ]
    applicants += (
        Applicant(job.id, job.priority, [Demand.remembered(job.gate or "", job.need)])
        for job in in_line
    )
    refusals = decide(used, applicants)

    for job in in_line:
        if job.stage == Stage.PARKED and refusals[job.id] is None:
            ledger.track([job])
            job.stage, job.promoted_at = Stage.READY.value, ledger.now
    for job_id, (_, max_attempts) in ledger.applicants.items():
        job = ledger.jobs[job_id]
        if (refusal := refusals[job_id]) is None:
            job.gated = job.watched = True  # so that its end releases its holds
            ledger.start(job, max_attempts)
        else:
            ledger.requeue(job, Stage.PARKED)
            job.gate, job.need, job.gated = refusal.gate, refusal.need, True
            in_line.append(job)

    holds = _holds_of_admitted(ledger)
    await ledger.tx.put(holds)
    for hold in holds:
        if hold.expires_at is not None:
            frees_at.setdefault(hold.gate, hold.expires_at)
    _set_alarms(ledger, in_line, frees_at)


async def unpark(ledger: Ledger, line: Line) -> bool:
    """Make a batch of a line's jobs ready, to be judged afresh. True if there may be more."""
    jobs = await ledger.tx.load(
        among("gate", [line.gate]),
        among("handler", [line.handler]),
        among("need", [line.need or ""]),
        among("stage", [Stage.PARKED.value, Stage.UNSERVED.value]),
        limit=_UNPARK_BATCH,
    )
    for job in ledger.track(jobs):
        ledger.leave_line(job)
        ledger.requeue(job, Stage.READY)
    return len(jobs) == _UNPARK_BATCH


async def _release_holds(ledger: Ledger) -> dict[str, int | None]:
    """Give the gates at which something has changed, each with its capacity if that is known."""
    capacities: dict[str, int | None] = dict.fromkeys([*ledger.gates_to_review, *ledger.left_line])
    await ledger.tx.put(ledger.timed_holds)
    if ledger.done_holding:
        for hold in await ledger.tx.take(Hold, among("job_id", ledger.done_holding)):
            capacities[hold.gate] = hold.capacity
    for demands, _ in ledger.applicants.values():
        for demand in demands:
            capacities[demand.gate] = demand.limit if demand.units else None
    return capacities


async def _heads(
    ledger: Ledger, capacities: Mapping[str, int | None], used: Mapping[str, int]
) -> list[JobState]:
    """As many of each line as could fit, and one more, which may be keeping room for itself."""
    depths = {}
    for gate, capacity in capacities.items():
        room = _MAX_DEPTH if capacity is None else max(capacity - used.get(gate, 0), 0)
        depths[gate] = min(room, _MAX_DEPTH) + 1 + ledger.left_line[gate]
    in_line = []
    lapsed = set()
    for stored in await ledger.tx.heads(depths):
        job = ledger.jobs.get(stored.id, stored)
        if job.gate != stored.gate or job.stage == Stage.UNSERVED:
            continue
        if _is_unclaimed(job) and (job.promoted_at or 0) + PROMOTION_LAPSE <= ledger.now:
            lapsed.add((job.gate, job.queue))
        if (job.gate, job.queue) not in lapsed:
            in_line.append(job)
    return in_line


def _holds_of_admitted(ledger: Ledger) -> list[Hold]:
    holds = []
    timed: Counter[Demand] = Counter()
    for job_id, (demands, _) in ledger.applicants.items():
        for demand in demands if job_id in ledger.admitted else ():
            if demand.window is None and demand.units:
                holds.append(Hold(demand.gate, demand.units, demand.limit, job_id))
            elif demand.units:
                timed[demand] += demand.units
    return holds + [
        Hold(demand.gate, units, demand.limit, None, ledger.now + (demand.window or 0))
        for demand, units in timed.items()
    ]


def _set_alarms(
    ledger: Ledger, in_line: Collection[JobState], frees_at: Mapping[str, float]
) -> None:
    """A job's end or claim brings a review by itself. An expiry or a lapse needs an alarm."""
    lines = defaultdict(list)
    for job in in_line:
        lines[job.gate or ""].append(job)
    for gate, jobs in lines.items():
        waiting = {job.queue for job in jobs if job.stage == Stage.PARKED}
        times = [frees_at[gate]] if waiting and gate in frees_at else []
        times += (
            (job.promoted_at or 0) + PROMOTION_LAPSE
            for job in jobs
            if job.stage == Stage.READY and waiting - {job.queue}
        )
        if times:
            ledger.set_alarm(AlarmKind.GATE, gate, max(min(times), ledger.now + 0.001))


def _is_unclaimed(job: JobState) -> bool:
    return job.stage == Stage.READY and job.worker_id is None
