"""The exchange: one call of the function that `migrations/0002.5_exchange.sql` defines."""

from collections.abc import Mapping, Sequence

import msgspec

from queuety_async.storage.jobs import Admissions, Claim, ClaimedJob, Exchanged
from queuety_async.storage.toolkit import CLAIMS_BETWEEN_SWEEPS
from queuety_postgres.records import in_lock_order
from queuety_postgres.session import Session

_EXCHANGE = """
select * from queuety.exchange(
    $1::text::bigint[], $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15::text::jsonb,
    $16, $17, $18::text::bigint[], $19::text::integer[], $20::text::text[], $21::text::text[],
    $22::text::bigint[], $23::text::float8[], $24::text::boolean[], $25::text::boolean[],
    $26::text::bigint[], $27::text::integer[], $28::text::bigint[]
)"""
_NO_ADMISSIONS = (None,) * 11


async def exchange(
    session: Session,
    completed: Mapping[int, str | None],
    claim: Claim,
    admissions: Admissions | None,
) -> Exchanged:
    results = list(completed.values())
    session.committing = True
    rows = await session.fetch(
        _EXCHANGE,
        _literal(list(completed)),
        results if any(results) else None,
        claim.worker_id,
        claim.epoch,
        claim.token,
        claim.limit,
        claim.queues,
        claim.plain,
        claim.budgeted,
        claim.avoid,
        claim.max_crashes,
        *_bookmark(claim),
        claim.max_bytes,
        claim.token % CLAIMS_BETWEEN_SWEEPS == 0,
        *(_NO_ADMISSIONS if admissions is None else map(_literal, _arrays(admissions))),
    )
    refused, started, to_review = (), (), ()
    if rows and rows[-1][0] is None:
        refused, started, to_review = msgspec.json.decode(rows.pop()["payload"])
    return Exchanged(refused, [ClaimedJob(*row) for row in rows], started, to_review)


def _bookmark(claim: Claim) -> tuple[object, ...]:
    if claim.bookmark is None:
        return None, None, None, None
    queue, priority, marks = claim.bookmark
    by_key = msgspec.json.encode(marks).decode() if any(marks) else None
    return queue, priority, marks.get("", 0), by_key


def _literal(items: Sequence[object]) -> str:
    """asyncpg is slow at arrays. JSON's is Postgres's, for text that has no control character."""
    return f"{{{msgspec.json.encode(items)[1:-1].decode()}}}"


def _arrays(admissions: Admissions) -> tuple[Sequence[object], ...]:
    starts, names = admissions.starts, in_lock_order(admissions.gates)
    gates = [admissions.gates[name] for name in names]
    return (
        [start.job_id for start in starts],
        [start.max_attempts for start in starts],
        [start.holds for start in starts],
        names,
        [gate.limit for gate in gates],
        [gate.window for gate in gates],
        [gate.has_newcomers for gate in gates],
        [gate.brings_line for gate in gates],
        [job_id for gate in gates for job_id in gate.units],
        [position for position, gate in enumerate(gates, 1) for _ in gate.units],
        [units for gate in gates for units in gate.units.values()],
    )
