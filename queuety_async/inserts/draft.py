"""A request as its app has completed it: the row to insert, and what storing it involves."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from queuety_async.limits.demands import Demand
from queuety_async.storage.jobs import NewJob, Stage


class Draft(Struct, array_like=True, gc=False):
    job: NewJob
    cost: int
    demand: Demand | None = None  # the first limit that this process knows it to have
    unique: str | None = None
    after: tuple[int, ...] = ()
    follows: bool = False
    budgets: tuple[int, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether storing it involves no other job."""
        return not (self.unique or self.after or self.follows or self.budgets)

    @property
    def is_parked(self) -> bool:
        return self.demand is not None and self.job.stage == Stage.PARKED


def line_up(drafts: Sequence[Draft]) -> None:
    """Park the jobs of a batch that cannot all start, so that no worker has to wade through them.

    Those that stay ready stand in the same line. When a worker takes one, it looks at the rest.
    """
    lined = [
        (drafted.job, drafted.demand)
        for drafted in drafts
        if drafted.demand and not drafted.unique and drafted.job.stage == Stage.READY
    ]
    asked_for: Counter[tuple[str, str]] = Counter()
    overflowing = set()
    for job, demand in lined:
        asked_for[demand.gate, job.queue] += demand.units
        if asked_for[demand.gate, job.queue] > demand.limit:
            job.stage = Stage.PARKED.value
            overflowing.add(demand.gate)
    for job, demand in lined:
        if demand.gate in overflowing:
            job.gate, job.need, job.gated = demand.gate, demand.need, True
