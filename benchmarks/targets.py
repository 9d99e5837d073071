"""The rows of the table, and what ours should reach in each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """Our figure as a multiple of the best peer's: a floor for a rate, a ceiling for a time."""

    ratio: float
    # In place of the best peer: one named peer, or our own median in another workload.
    peer: str | None = None
    own_workload: str | None = None


@dataclass(frozen=True)
class Row:
    label: str
    workload: str
    figure: str
    postgres: tuple[Target, ...] = ()
    sqlite: tuple[Target, ...] = ()

    @property
    def is_rate(self) -> bool:
        return self.figure == "rate"

    def targets(self, backend: str) -> tuple[Target, ...]:
        return self.postgres if backend == "postgres" else self.sqlite


def _best(ratio: float) -> tuple[Target]:
    return (Target(ratio),)


def _huey(ratio: float) -> tuple[Target]:
    """The other peer on SQLite does not sync its commits."""
    return (Target(ratio, "huey"),)


def _drain(of_graphile: float) -> tuple[Target, Target]:
    return Target(of_graphile, "graphile"), Target(3, "pgqueuer")


# SQLite cannot notify another process, so a peer's figure there only shows how hard it polls.
_POLLED = (Target(10, own_workload="latency-local"),)

ROWS = (
    Row("drain, 10 held", "drain-10", "rate", _drain(1), _huey(2)),
    Row("drain, 100 held", "drain-100", "rate", _drain(1.5), _huey(8)),
    Row("drain, 524 held", "drain-524", "rate", _drain(2), _huey(8)),
    Row("enqueue, 1,000 a call", "enqueue-batch", "rate", _best(2), _best(3)),
    Row("enqueue, 100 coroutines", "enqueue-concurrent", "rate", _best(10), _best(5)),
    Row("enqueue, one coroutine", "enqueue-serial", "rate", _best(1.5), _huey(0.8)),
    Row("enqueue, blocking()", "enqueue-blocking", "rate", sqlite=_huey(1)),
    Row("start, same process, median", "latency-local", "median", _best(0.75), _huey(1.25)),
    Row("start, other process, median", "latency-remote", "median", _best(1), _POLLED),
    Row("start, other process, p99", "latency-remote", "p99", _best(1), _POLLED),
    Row("event loop lag in a drain, p99", "loop-lag", "p99", _best(1)),
)
