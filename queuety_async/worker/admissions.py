"""Builds the part of an exchange that takes and returns the units of gates."""

from collections.abc import Sequence

from queuety_async.definitions.options import debounce_key
from queuety_async.storage.jobs import Admissions, GateUse, Start
from queuety_async.transitions.lines import MAX_DEPTH
from queuety_async.transitions.reports import StartRequest
from queuety_async.worker.attempt import Attempt


def exchange_may_start(attempt: Attempt) -> bool:
    """Whether an exchange can start the job, with no review of a gate.

    It can if the job is in no line, or takes just the units that it waited for. A debounced job
    needs the completer, since a later dispatch may have replaced its payload.
    """
    row = attempt.row
    if row.options is not None and debounce_key(row.options):
        return False
    return row.gate is None or any(
        demand.gate == row.gate
        and demand.is_held
        and demand.limit <= MAX_DEPTH
        and demand.need == row.need
        for demand in attempt.policy.demands
    )


def start_request(attempt: Attempt) -> StartRequest:
    policy = attempt.policy
    return StartRequest(attempt.id, attempt.token, policy.demands, policy.max_attempts)


def admissions_for(completed: Sequence[Attempt], starting: Sequence[Attempt]) -> Admissions | None:
    gates: dict[str, GateUse] = {}
    for attempt in completed:
        for demand in attempt.policy.demands:
            if demand.is_held:
                use = gates.get(demand.gate) or gates.setdefault(demand.gate, GateUse())
                use.units[attempt.row.id] = -demand.units
    starts = []
    for attempt in starting:
        row, policy = attempt.row, attempt.policy
        starts.append(Start(row.id, policy.max_attempts, policy.holds))
        for demand in policy.demands:
            use = gates.get(demand.gate) or gates.setdefault(demand.gate, GateUse())
            use.units[row.id], use.window = demand.units, demand.window
            use.limit = min(use.limit or demand.limit, demand.limit)
            if demand.gate != row.gate:
                use.has_newcomers = True
            elif not row.promoted:
                use.has_newcomers = use.brings_line = True
    return Admissions(starts, gates) if starts or gates else None
