"""Every kind of limit is a gate with a capacity, at which a job asks for some units."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from queuety_async import values
from queuety_async.limits.names import describe
from queuety_async.values import MAX_COUNT

# Jobs also stand in line for things that are no limits.
UNFIT, UNKNOWN_HANDLER, UNRESOLVED = "unfit:", "handler:", "key:"


class Demand(Struct, frozen=True, gc=False):
    """`units` of a gate's `limit`, kept until the run ends, or else for `window` seconds.

    A demand for no units only needs the gate not to be full.
    """

    gate: str
    limit: int
    units: int = 1
    window: float | None = None

    @property
    def need(self) -> str:
        """The demand as a parked job's row remembers it."""
        return f"{self.units}/{self.limit}"

    @property
    def is_held(self) -> bool:
        return self.window is None and self.units > 0

    @classmethod
    def remembered(cls, gate: str, need: str | None) -> Demand:
        units, _, limit = (need or "").partition("/")
        if units.isdecimal() and limit.isdecimal():
            return cls(gate, int(limit), int(units))
        return cls(gate, MAX_COUNT, 0)  # so it is promoted, and a worker works the need out anew


def group_slot(group: str, limit: int | None) -> Demand:
    return Demand(f"group:{group}", limit or MAX_COUNT)


def queue_budget(queue: str, budget: int, cost: int) -> Demand:
    return Demand(f"queue-budget:{queue}", budget, cost)


def group_budget(group: str, budget: int, cost: int) -> Demand:
    return Demand(f"group-budget:{group}", budget, cost)


def rate(key: str, most: int, window: float, units: int = 1) -> tuple[Demand, Demand]:
    # The window is in the name, so that "10 a second" and "100 a minute" stack on one key.
    return Demand(f"rate:{window:g}:{key}", most, units, window), Demand(f"snooze:{key}", 1, 0)


def snooze(key: str, duration: float) -> Demand:
    """Fills the gate that every job under a rate key has to pass."""
    return Demand(f"snooze:{key}", 1, 1, duration)


def has_rate_key(demands: Iterable[Demand], key: str) -> bool:
    return any(demand.gate == f"snooze:{key}" for demand in demands)


def rates_of(demands: Iterable[Demand], key: str) -> tuple[Demand, ...]:
    return tuple(d for d in demands if d.window and d.gate == f"rate:{d.window:g}:{key}")


def failure_throttle(key: str, most: int, window: float) -> Demand:
    return Demand(f"failures:{window:g}:{key}", most, 0, window)


def charged_on_failure(demands: Iterable[Demand]) -> tuple[Demand, ...]:
    return tuple(
        Demand(demand.gate, demand.limit, 1, demand.window)
        for demand in demands
        if demand.gate.startswith("failures:")
    )


def handler_gate(handler: str) -> str:
    """Where jobs wait that no live worker can run."""
    return UNKNOWN_HANDLER + handler


def unfit_gate(handler: str, wanted: str) -> str:
    """Where jobs wait for a worker whose code or budget fits them. No name holds a newline."""
    return f"{UNFIT}{handler}\n{values.printable(wanted, 300)}"


def read_unfit(gate: str) -> tuple[str, str]:
    handler, _, wanted = gate.partition(":")[2].partition("\n")
    return handler, wanted


def is_limit(gate: str) -> bool:
    return not gate.startswith((UNKNOWN_HANDLER, UNFIT, UNRESOLVED))


def is_group_slot(demand: Demand) -> bool:
    return demand.gate.startswith("group:")


def is_timed(gate: str) -> bool:
    """Return whether the gate's units come back with time, and not with the end of a run."""
    return gate.startswith(("rate:", "snooze:", "failures:"))


def holds_of(demands: Iterable[Demand]) -> str | None:
    """Return what a started job must give back, as its row remembers it."""
    held = {demand.gate: demand.units for demand in demands if demand.is_held}
    return msgspec.json.encode(held).decode() if held else None


read_holds = msgspec.json.Decoder(dict[str, int]).decode


def only_holds_back(gate: str) -> bool:
    """Whether jobs wait at the gate while it is full, but take nothing from it as they start."""
    return gate.startswith(("snooze:", "failures:"))


def is_snooze(gate: str) -> bool:
    return gate.startswith("snooze:")


def strictest(demands: Iterable[Demand]) -> tuple[Demand, ...]:
    """One demand a gate."""
    chosen: dict[str, Demand] = {}
    for demand in demands:
        if demand.gate not in chosen or demand.limit < chosen[demand.gate].limit:
            chosen[demand.gate] = demand
    return tuple(chosen.values())


def never_fits(demands: Iterable[Demand]) -> str | None:
    """The reason, if even an empty gate would refuse one of these."""
    for demand in demands:
        if demand.units > demand.limit:
            what, gate = "units" if demand.window else "cost_units", describe(demand.gate)
            return f"{what} {demand.units} can never fit {gate}, which is {demand.limit}"
    return None
