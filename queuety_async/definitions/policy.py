"""The rules for one job: the dispatch call's, then its class's or config's, then the app's."""

from collections.abc import Sequence

from msgspec import Struct

from queuety_async.backoff import Backoff
from queuety_async.definitions.layers import Layer, defines
from queuety_async.definitions.options import DEFAULT_ATTEMPTS, Options
from queuety_async.limits import demands
from queuety_async.limits.demands import Demand
from queuety_async.settings import Settings


class Tries(Struct, frozen=True, array_like=True):
    """What a handler's code says about attempts."""

    declared: int | None
    wins: bool  # a class's `tries` beats the dispatch call, as in Queuety

    def given(self, asked: int | None) -> int:
        if self.wins and self.declared:
            return self.declared
        return asked or self.declared or DEFAULT_ATTEMPTS


class Policy(Struct, frozen=True):
    max_attempts: int
    backoff: Backoff
    timeout: float
    cost: int
    demands: tuple[Demand, ...]
    holds: str | None  # the demands whose units come back when the run ends, as JSON
    layers: tuple[Layer, ...]  # outermost first
    observers: tuple[Layer, ...]  # those that define `finished`, innermost first


def declares_limits(handler: str, declared: Options, middleware: Sequence[Layer]) -> bool:
    """Whether `resolve` finds demands in this code, whatever the dispatch call and the queue."""
    own = declared.rate_limit or declared.concurrency_group
    return bool(own) or any(any(layer.demands(handler)) for layer in middleware)


def observers(middleware: Sequence[Layer]) -> tuple[Layer, ...]:
    return tuple(m for m in reversed(middleware) if defines(type(m), "finished"))


def resolve(
    handler: str,
    queue: str,
    asked: Options,
    declared: Options,
    tries: Tries,
    middleware: Sequence[Layer],
    settings: Settings,
) -> Policy:
    cost = next(n for n in (asked.cost_units, declared.cost_units, 1) if n is not None)
    wanted: list[Demand] = []
    if group := asked.concurrency_group or declared.concurrency_group:
        limit = asked.concurrency_limit or declared.concurrency_limit
        wanted.append(demands.group_slot(group, limit))
        if cost and (budget := settings.group_cost_budgets.get(group)):
            wanted.append(demands.group_budget(group, budget, cost))
    if rate := asked.rate_limit or declared.rate_limit:
        wanted += demands.rate(rate.key or handler, rate.max, rate.window, rate.units)
    timeouts = [asked.timeout or declared.timeout]
    for layer in middleware:
        wanted += layer.demands(handler)
        timeouts.append(layer.attempt_timeout)
    if cost and (budget := settings.queue_cost_budgets.get(queue)):
        wanted.append(demands.queue_budget(queue, budget, cost))
    return Policy(
        max_attempts=tries.given(asked.max_attempts),
        backoff=declared.backoff or settings.retry_backoff,
        timeout=asked.timeout or min(filter(None, timeouts), default=settings.max_execution_time),
        cost=cost,
        demands=(strictest := demands.strictest(wanted)),
        holds=demands.holds_of(strictest),
        layers=tuple(layer for layer in middleware if defines(type(layer), "handle")),
        observers=observers(middleware),
    )
