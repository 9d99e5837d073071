"""The exchange's arithmetic on gates, as `Admissions` states it."""

from collections import Counter
from collections.abc import Set

from queuety_async.storage.jobs import Admissions, Claim, GateUse
from queuety_async.storage.records import Charge, Gate, Tally, among
from queuety_sqlite.records import Records
from queuety_sqlite.session import json_list

_REVIEW_AFTER = 1.0

_RESERVED = """
select id, queue, handler from queuety_jobs
where id in (select value from json_each(?1)) and worker_id = ?2 and status = 'pending'
    and coalesce(expires_at > ?4, 1)
    and exists (select 1 from queuety_workers where id = ?2 and epoch = ?3)"""

_START = """
update queuety_jobs set status = 'processing', attempts = attempts + 1, started_at = ?,
    max_attempts = ?, holds = ?, gate = null, need = null, promoted_at = null
where id = ?"""


async def admit(
    tx: Records, admissions: Admissions, claim: Claim, archived: Set[int]
) -> tuple[list[int], list[str]]:
    """Return the jobs that were started, and the gates to review."""
    now, asked = await tx.now(), json_list([start.job_id for start in admissions.starts])
    rows = await tx.session.fetch(_RESERVED, asked, claim.worker_id, claim.epoch, now)
    kinds = {job_id: (queue, handler) for job_id, queue, handler in rows}
    stored = {gate.name: gate for gate in await tx.find(Gate, among("name", admissions.gates))}
    gates = [(stored.get(name) or Gate(name), use) for name, use in admissions.gates.items()]

    present = archived | kinds.keys()
    for gate, use in gates:
        if not _is_open(gate, use, [n for job_id, n in use.units.items() if job_id in present]):
            for job_id in use.units:
                kinds.pop(job_id, None)
    present = archived | kinds.keys()
    charges, changed, to_review = [], [], []
    for gate, use in gates:
        if units := [n for job_id, n in use.units.items() if job_id in present]:
            change, brings_line = sum(units), use.brings_line and max(units) >= 0
            gate.used += change
            gate.capacity = use.limit if max(units) >= 0 else gate.capacity
            gate.has_line |= brings_line
            if change > 0 and use.window is not None:
                charges.append(Charge(gate.name, change, now + use.window))
                gate.frees_at = gate.frees_at or now + use.window
            if gate.has_line and (min(units) < 0 or brings_line):
                gate.review_at = min(gate.review_at or now + _REVIEW_AFTER, now + _REVIEW_AFTER)
                to_review.append(gate.name)
            if any(units) or brings_line:
                changed.append(gate)
    await tx.put(changed)
    await tx.put(charges)

    starts = [start for start in admissions.starts if start.job_id in kinds]
    await tx.session.each(_START, [(now, s.max_attempts, s.holds, s.job_id) for s in starts])
    await tx.put([Tally(*kind, -count, count) for kind, count in Counter(kinds.values()).items()])
    return list(kinds), to_review


def _is_open(gate: Gate, use: GateUse, units: list[int]) -> bool:
    if not units or max(units) < 0:
        return True
    fits = gate.used + sum(units) + (max(units) == 0) <= min(use.limit, gate.limit(use.limit))
    return fits and not (gate.has_lapsed or (gate.has_line and use.has_newcomers))
