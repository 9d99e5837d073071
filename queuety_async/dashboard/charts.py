"""The geometry of the overview's charts. Templates draw them, in a box of 100 by 100."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from queuety_async import Activity, Metrics
from queuety_async.dashboard import formats

_MAX_COLUMNS = 75
_ROUND_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 10, 20, 60, 120, 240, 600, 1200, 3600)


@dataclass(frozen=True)
class Column:
    """One stretch of time. Its bars start at the axis, and the later are drawn in front."""

    start: datetime
    heights: list[float]
    reading: str


@dataclass(frozen=True)
class Chart:
    """Columns, oldest first, and the labels of the axis from its top down."""

    columns: list[Column]
    ticks: list[str]

    @property
    def times(self) -> list[datetime]:
        """The labels of the time axis: at its start, its thirds and its end."""
        return [self.columns[n * (len(self.columns) - 1) // 3].start for n in range(4)]

    @property
    def is_empty(self) -> bool:
        return not any(height for column in self.columns for height in column.heights)


@dataclass(frozen=True)
class _Stretch:
    start: datetime
    minutes: int
    activity: Activity


def charts(metrics: Metrics) -> dict[str, Chart]:
    """Throughput and failures a minute, and the wait's 95th percentile and median."""
    stretches = _stretches(metrics.timeline)

    def rates(stretch: _Stretch, *counts: int) -> list[float]:
        return [count / stretch.minutes for count in counts]

    return {
        "throughput": _chart(
            stretches,
            lambda s: rates(s, s.activity.completed),
            lambda done: f"{formats.number(done)} a minute",
        ),
        "failures": _chart(
            stretches,
            lambda s: rates(s, s.activity.failed, s.activity.outcomes.get("buried", 0)),
            lambda failed, buried: (
                f"{formats.number(failed)} a minute, {formats.number(buried)} buried"
            ),
        ),
        "wait": _chart(
            stretches,
            lambda s: [s.activity.wait.quantile(share) or 0 for share in (0.95, 0.5)],
            lambda slow, median: (
                f"p95 {formats.duration(slow or None)}, median {formats.duration(median or None)}"
            ),
            _round_duration,
            formats.duration,
        ),
    }


def _stretches(timeline: Sequence[tuple[datetime, Activity]]) -> list[_Stretch]:
    size = max(math.ceil(len(timeline) / _MAX_COLUMNS), 1)
    stretches = []
    for end in reversed(range(len(timeline), 0, -size)):
        minutes = timeline[max(end - size, 0) : end]
        total = Activity()
        for _, activity in minutes:
            total.add(activity)
        stretches.append(_Stretch(minutes[0][0], len(minutes), total))
    return stretches


def _round_count(peak: float) -> float:
    """The next number up whose half is round too."""
    power = 10.0 ** math.floor(math.log10(max(peak, 1)))
    return next(step * power for step in (2, 3, 4, 6, 8, 10) if step * power >= peak)


def _round_duration(peak: float) -> float:
    return next((top for top in _ROUND_SECONDS if top >= peak), 3600 * _round_count(peak / 3600))


def _chart(
    stretches: list[_Stretch],
    measure: Callable[[_Stretch], list[float]],
    reading: Callable[..., str],
    round_up: Callable[[float], float] = _round_count,
    tick: Callable[[float], str] = formats.compact,
) -> Chart:
    measured = [(stretch.start, measure(stretch)) for stretch in stretches]
    top = round_up(max((value for _, values in measured for value in values), default=0))
    columns = [
        # A value above zero always shows, however small beside the peak.
        Column(start, [v and round(max(100 * v / top, 1), 1) for v in values], reading(*values))
        for start, values in measured
    ]
    return Chart(columns, [tick(top), tick(top / 2), "0"])
