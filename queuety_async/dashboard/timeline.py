"""A workflow's steps as bars on one axis of time, in a box 100 wide."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from queuety_async import StepRecord

_THINNEST = 0.6


@dataclass(frozen=True)
class Bar:
    left: float
    width: float
    seconds: float


def timeline(steps: Sequence[StepRecord], ended_at: datetime | None) -> dict[int, Bar]:
    """By the steps' numbers. Each lasts until the next begins.

    So one has no bar if the next was run again, since the workflow lay ended in between.
    """
    redone = {step.number for step in steps if step.status == "superseded"}
    begun = [(step.number, step.began_at.timestamp()) for step in steps if step.began_at]
    if not begun:
        return {}
    times = [*(moment for _, moment in begun), (ended_at or datetime.now(UTC)).timestamp()]
    first, scale = min(times), (100 - _THINNEST) / max(max(times) - min(times), 1e-6)
    return {
        number: Bar(round((start - first) * scale, 2), round(max(took * scale, _THINNEST), 2), took)
        for (number, start), end in zip(begun, times[1:], strict=True)
        if number + 1 not in redone
        for took in [max(end - start, 0)]
    }
