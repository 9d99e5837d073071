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
    postgres: Target
    sqlite: Target | None

    @property
    def is_rate(self) -> bool:
        return self.figure == "rate"

    def target(self, backend: str) -> Target | None:
        return self.postgres if backend == "postgres" else self.sqlite


# SQLite cannot notify another process, so a peer's figure there only shows how hard it polls.
_POLLED = Target(10, own_workload="latency-local")
# The other peer does not sync its commits, and one sync is all that this workload waits for.
_SYNCED = Target(0.8, peer="huey")

ROWS = (
    Row("drain, concurrency 10", "drain-10", "rate", Target(3), Target(2)),
    Row("drain, concurrency 100", "drain-100", "rate", Target(3), Target(8)),
    Row("drain, concurrency 1,000", "drain-1000", "rate", Target(3), Target(8)),
    Row("enqueue, 1,000 a call", "enqueue-batch", "rate", Target(2), Target(3)),
    Row("enqueue, 100 coroutines", "enqueue-concurrent", "rate", Target(10), Target(5)),
    Row("enqueue, one coroutine", "enqueue-serial", "rate", Target(2), _SYNCED),
    Row("start, same process, median", "latency-local", "median", Target(0.75), Target(1.25)),
    Row("start, other process, median", "latency-remote", "median", Target(1), _POLLED),
    Row("start, other process, p99", "latency-remote", "p99", Target(1), _POLLED),
    Row("event loop lag in a drain, p99", "loop-lag", "p99", Target(1), None),
)
