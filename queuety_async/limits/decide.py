"""The one admission rule behind groups, budgets, rates and the built-in middleware."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from queuety_async.limits.demands import Demand


class Applicant(Struct, gc=False):
    """A job that a worker is ready to start, or one that stands in a gate's line."""

    id: int
    priority: int
    demands: Sequence[Demand]  # for a job in line, only what it asks of that gate


def decide(used: Mapping[str, int], applicants: Iterable[Applicant]) -> dict[int, Demand | None]:
    """For each applicant, the first of its demands that cannot be met, or None if all can.

    Applicants are served by priority, then age. One that fits takes all its gates. One that does
    not takes none, but keeps its place at the gate that refused it: later, lighter jobs may only
    use the room that it leaves, so they cannot starve it.
    """
    taken = Counter(used)
    refusals: dict[int, Demand | None] = {}
    for applicant in sorted(applicants, key=lambda a: (-a.priority, a.id)):
        for demand in applicant.demands:
            if taken[demand.gate] + (demand.units or 1) > demand.limit:
                taken[demand.gate] += demand.units
                refusals[applicant.id] = demand
                break
        else:
            for demand in applicant.demands:
                taken[demand.gate] += demand.units
            refusals[applicant.id] = None
    return refusals
