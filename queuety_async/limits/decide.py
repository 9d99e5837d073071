"""The one admission rule behind groups, budgets, rates and the built-in middleware."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct

from queuety_async.limits.demands import Demand, is_timed


class Applicant(Struct, gc=False):
    """A job that a worker is ready to start, or one that stands in a gate's line."""

    id: int
    priority: int
    demands: Sequence[Demand]  # for a job in line, only what it asks of that gate
    had_turn_at: Collection[str] = ()  # gates whose lines it has already been through
    is_absent: bool = False  # it only keeps room here, and gets no answer
    turn: int = 0  # its place in a round of fair keys, unless it has already been promoted


def decide(
    used: Mapping[str, int], applicants: Iterable[Applicant], overrides: Mapping[str, int] = {}
) -> dict[int, Demand | None]:
    """For each applicant, the first of its demands that cannot be met, or None if all can.

    Applicants are served by priority, turn and age. One that fits takes all its gates. One that
    does not takes none, but keeps its place at the gate that refused it: later, lighter jobs may
    only use the room that it leaves, so they cannot starve it. For the same reason it keeps its
    place where it has had its turn.
    """
    taken = Counter(used)
    refusals: dict[int, Demand | None] = {}
    for applicant in sorted(applicants, key=lambda a: (-a.priority, a.turn, a.id)):
        if applicant.is_absent:
            taken.update({demand.gate: demand.units for demand in applicant.demands})
            continue
        for demand in applicant.demands:
            limit = overrides.get(demand.gate, demand.limit)
            if taken[demand.gate] + (demand.units or 1) > limit:
                if demand.units <= limit:  # or an override is so low that no room would do
                    taken[demand.gate] += demand.units
                refusals[applicant.id] = demand
                for kept in places_kept(applicant, demand.gate):
                    taken[kept.gate] += kept.units
                break
        else:
            for demand in applicant.demands:
                taken[demand.gate] += demand.units
            refusals[applicant.id] = None
    return refusals


def places_kept(applicant: Applicant, waits_at: str) -> list[Demand]:
    had_turn_at = applicant.had_turn_at
    return [d for d in applicant.demands if d.gate in had_turn_at and may_keep(d.gate, waits_at)]


def may_keep(gate: str, waits_at: str) -> bool:
    """A slot is not left idle while its job waits for a rate, which may take hours."""
    return gate != waits_at and (is_timed(gate) or not is_timed(waits_at))
