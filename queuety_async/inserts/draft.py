"""A request as its app has completed it: the row to insert, and what storing it involves."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from queuety_async.definitions.options import KeyRule
from queuety_async.limits.demands import Demand
from queuety_async.storage.jobs import NewJob, Stage

_NEAR = 500  # jobs this close in a batch are likely to be claimed together


class Draft(Struct, array_like=True, gc=False):
    job: NewJob
    cost: int
    demand: Demand | None = None  # the first limit that this process knows it to have
    rule: KeyRule | None = None
    after: tuple[int, ...] = ()
    follows: bool = False
    budgets: tuple[int, ...] = ()

    @property
    def is_independent(self) -> bool:
        """Whether storing it involves no other job."""
        return not (self.rule or self.after or self.follows or self.budgets or self.job.order_key)

    @property
    def is_parked(self) -> bool:
        return self.demand is not None and self.job.stage == Stage.PARKED

    @property
    def is_bare_insert(self) -> bool:
        """Whether inserting its row is all that there is to do."""
        return self.is_independent and not self.is_parked


def line_up(drafts: Sequence[Draft]) -> None:
    """Park the jobs of a batch that exceed their limit, so that no worker has to claim them first.

    Those that stay ready stand in the same line. When a worker takes one, it looks at the rest.
    """
    lines: defaultdict[tuple[str, str], list[tuple[int, NewJob, Demand]]] = defaultdict(list)
    for position, drafted in enumerate(drafts):
        if drafted.demand and not drafted.rule and drafted.job.stage == Stage.READY:
            lines[drafted.demand.gate, drafted.job.queue].append(
                (position, drafted.job, drafted.demand)
            )
    for line in lines.values():
        if not _will_queue_up(line):
            continue
        units = 0
        for _, job, demand in line:
            job.gate, job.need, job.gated = demand.gate, demand.need, True
            if (units := units + demand.units) > demand.limit:
                job.stage = Stage.PARKED.value


def _will_queue_up(line: Sequence[tuple[int, NewJob, Demand]]) -> bool:
    """Jobs that lie far apart seldom run together, and parking costs more than it would save."""
    (first, _, demand), last = line[0], line[-1][0]
    together = 1 if demand.window else min(_NEAR / (last - first + 1), 1)
    return together * sum(demand.units for _, _, demand in line) > demand.limit
