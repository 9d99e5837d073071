"""Figures about attempts: gathered in memory, and added to the database's about once a second."""

import math
from collections import Counter, defaultdict

import msgspec

from queuety_async.definitions.outcome import OutcomeKind
from queuety_async.errors import StorageUnavailable
from queuety_async.storage.protocol import Mutex, Storage, Transaction
from queuety_async.storage.records import MetricsRow, among

ALL_TIME = 0
_DEFERRING = (OutcomeKind.SNOOZED, OutcomeKind.SUSPENDED, OutcomeKind.INTERRUPTED)
METRIC_LABELS = {kind: "deferred" if kind in _DEFERRING else kind.value for kind in OutcomeKind}
_STEPS_PER_DOUBLING = 4
_SMALLEST = 1e-5


class Histogram(msgspec.Struct):
    """Durations, counted in buckets that each reach 19% further than the last."""

    seconds: float = 0
    buckets: dict[int, int] = {}

    @property
    def count(self) -> int:
        """How many durations it holds."""
        return sum(self.buckets.values())

    @property
    def mean(self) -> float | None:
        """None if it is empty."""
        return self.seconds / self.count if self.buckets else None

    def quantile(self, fraction: float) -> float | None:
        """The duration that this fraction stayed under, to within 10%. None if it is empty."""
        remaining = fraction * self.count
        for bucket in sorted(self.buckets):
            if (remaining := remaining - self.buckets[bucket]) <= 0:
                return float(2 ** ((bucket - 0.5) / _STEPS_PER_DOUBLING))
        return None

    def count_within(self, seconds: float) -> int:
        """How many took at most this long. Exact when `seconds` is a power of two."""
        last = math.log2(seconds) * _STEPS_PER_DOUBLING
        return sum(count for bucket, count in self.buckets.items() if bucket <= last)

    def add(self, other: Histogram) -> None:
        """Count the other's durations in this one too."""
        self.seconds += other.seconds
        for bucket, count in other.buckets.items():
            self.buckets[bucket] = self.buckets.get(bucket, 0) + count

    @classmethod
    def of(cls, durations: list[float]) -> Histogram:
        """The histogram of these durations, in seconds."""
        ceil, log2, steps = math.ceil, math.log2, _STEPS_PER_DOUBLING
        buckets = [ceil(log2(d if d > _SMALLEST else _SMALLEST) * steps) for d in durations]
        return cls(sum(durations), dict(Counter(buckets)))


class Activity(msgspec.Struct):
    """Some attempts: how they ended, how long they ran and how long they had waited."""

    #: Attempts by their end: completed, retried, buried, cancelled or deferred.
    outcomes: dict[str, int] = {}
    run: Histogram = msgspec.field(default_factory=Histogram)
    wait: Histogram = msgspec.field(default_factory=Histogram)

    @property
    def completed(self) -> int:
        """The attempts that completed their jobs."""
        return self.outcomes.get("completed", 0)

    @property
    def failed(self) -> int:
        """The attempts that ended in a retry or a burial."""
        return self.outcomes.get("retried", 0) + self.outcomes.get("buried", 0)

    @property
    def count(self) -> int:
        """The attempts that completed or failed."""
        return self.completed + self.failed

    @property
    def error_rate(self) -> float:
        """`failed` as a fraction of `count`."""
        return self.failed / self.count if self.count else 0.0

    def add(self, other: Activity) -> None:
        """Count the other's attempts in this one too."""
        for outcome, count in other.outcomes.items():
            self.outcomes[outcome] = self.outcomes.get(outcome, 0) + count
        self.run.add(other.run)
        self.wait.add(other.wait)


read_activity = msgspec.json.Decoder(Activity).decode
Gathered = dict[tuple[str, str], Activity]


class Meter:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # Run time and wait, by turns, for each queue, handler and outcome.
        self.samples: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._gathered: Gathered = defaultdict(Activity)

    def count(self, queue: str, handler: str, outcome: OutcomeKind) -> None:
        """Count an attempt whose end no worker saw, so that it has no duration."""
        self._gathered[queue, handler].add(Activity({METRIC_LABELS[outcome]: 1}))

    async def save(self) -> bool:
        """False if there was nothing to save."""
        if gathered := self._take():
            try:
                await self._storage.write(lambda tx: _add_metrics(tx, gathered), Mutex.METRICS)
            except StorageUnavailable as error:
                if not error.maybe_stored:
                    for kind, activity in gathered.items():
                        self._gathered[kind].add(activity)
                raise
        return bool(gathered)

    def _take(self) -> Gathered:
        for (queue, handler, outcome), times in self.samples.items():
            run, wait = Histogram.of(times[::2]), Histogram.of([max(t, 0) for t in times[1::2]])
            self._gathered[queue, handler].add(Activity({outcome: len(times) // 2}, run, wait))
        self.samples.clear()
        gathered, self._gathered = self._gathered, defaultdict(Activity)
        return gathered


async def _add_metrics(tx: Transaction, gathered: Gathered) -> None:
    minutes = (ALL_TIME, int(await tx.now() // 60))
    handlers = {handler for _, handler in gathered}
    stored = await tx.find(MetricsRow, among("minute", minutes), among("handler", handlers))
    before = {(row.minute, row.queue, row.handler): row.data for row in stored}
    await tx.put(
        [
            MetricsRow(minute, *kind, _sum(before.get((minute, *kind), "{}"), activity))
            for minute in minutes
            for kind, activity in gathered.items()
        ]
    )


def _sum(stored: str, activity: Activity) -> str:
    total = read_activity(stored)
    total.add(activity)
    return msgspec.json.encode(total).decode()
