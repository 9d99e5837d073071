"""An order as its app completes it: the row to insert, and what storing it involves."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from queuety_async import codec
from queuety_async.dispatch.order import Order
from queuety_async.errors import InvalidJob
from queuety_async.jobs.options import DEFAULT_QUEUE, NOTHING_ASKED, read_asked
from queuety_async.limits.demands import Demand, never_fits
from queuety_async.storage.jobs import NewJob, Stage

if TYPE_CHECKING:
    from queuety_async.jobs.running import RunningJob
    from queuety_async.runtime import Runtime

MAX_META_BYTES = 64 * 1024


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
        """Whether inserting its row is all there is to do."""
        return not (self.unique or self.after or self.follows or self.budgets)


def draft(runtime: "Runtime", order: Order, parent: "RunningJob | None") -> Draft:
    if len(order.payload) > runtime.settings.max_payload_bytes:
        codec.check_size("the payload", order.payload, runtime.settings.max_payload_bytes)
    if parent is not None:
        _inherit(order, parent)
    if order.definition is not None and order.definition.is_workflow:
        order.asking().workflow = True
    asked = order.asked or NOTHING_ASKED
    declared, tries = runtime.declared(order.definition, order.instance)
    queue = order.queue or declared.queue or DEFAULT_QUEUE
    policy = runtime.policy(order.handler, order.definition, queue, asked, declared, tries)
    job = NewJob(
        order.handler,
        queue,
        (declared.priority or 0) if order.priority is None else order.priority,
        order.payload.decode(),
        order.fingerprint,
        policy.max_attempts,
    )
    drafted = Draft(job, policy.cost, None, order.unique, asked.after, order.follows, asked.budgets)
    if policy.demands:
        if reason := never_fits(policy.demands):
            raise InvalidJob(f"{order.handler}: {reason}")
        drafted.demand = policy.demands[0]
    if order.asked is not None:
        job.options = codec.encode(asked).decode()
        job.gated = bool(asked.rate_limit or asked.concurrency_group)
    if order.meta:
        job.meta = codec.encode(order.meta).decode()
        if len(job.meta) > MAX_META_BYTES:
            raise InvalidJob(f"a job's meta may have {MAX_META_BYTES:,} characters in all")
    if parent is not None:
        job.parent_id = parent.id or parent.caller_id
    if order.delay or order.at is not None or order.follows or asked.after:
        # Its dependencies are looked at when it falls due.
        job.stage = Stage.SCHEDULED.value
        job.delay = order.delay
        job.at = None if order.at is None else max(order.at, 1.0)
        job.blockers = len(asked.after) + order.follows
    return drafted


def _inherit(order: Order, parent: "RunningJob") -> None:
    if parent.row.meta is not None:
        order.meta = parent.meta | (order.meta or {})
    if parent.row.options is not None and not parent.in_workflow:
        budgets = read_asked(parent.row.options).budgets
        if budgets:
            order.asking().budgets = budgets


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
