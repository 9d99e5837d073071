"""A race between child jobs, signals and sleeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from queuety_async import codec, values
from queuety_async.dispatch.batch import request_from_item
from queuety_async.errors import InvalidJob
from queuety_async.inserts.request import JobRequest
from queuety_async.transitions.races import LOST, MAX_ENTRIES, awaits_signal
from queuety_async.transitions.reports import Entry, StepKind
from queuety_async.values import Duration
from queuety_async.workflows.children import results_of, wait_for_children
from queuety_async.workflows.replay import Replay


@dataclass(frozen=True, slots=True)
class Signal:
    """An entry of a race that ends when this signal comes, and gives its payload."""

    name: str


@dataclass(frozen=True, slots=True)
class Sleep:
    """An entry of a race that ends after this long, and gives None."""

    duration: Duration


async def race(replay: Replay, given: Mapping[str, object]) -> tuple[str, Any]:
    entries, children = _read(replay, given)
    rows = await wait_for_children(replay, StepKind.RACE, [*children.values()], [*entries.values()])
    if rows[0].kind != StepKind.RACE or {row.entry for row in rows} != entries.keys():
        replay.diverge(rows[0], f"race of {', '.join(entries)}", len(rows))
    (winner,) = (row for row in rows if row.status != LOST)
    entry = entries[winner.entry or ""]
    if winner.job_id is not None and entry.keyword in children:
        (result,) = await results_of(replay, [winner], [children[entry.keyword]], raises=True)
        return entry.keyword, result
    if winner.until is not None and entry.duration is not None:
        return entry.keyword, None
    if entry.signal is None or not awaits_signal(winner, entry.signal):
        replay.diverge(winner, f"a race whose entry {entry.keyword!r} is something else")
    return entry.keyword, codec.decode(winner.value or "null")


def _read(
    replay: Replay, given: Mapping[str, object]
) -> tuple[dict[str, Entry], dict[str, JobRequest]]:
    if not 0 < len(given) <= MAX_ENTRIES:
        raise InvalidJob(f"race() takes 1 to {MAX_ENTRIES} entries, not {len(given)}")
    entries, children = {}, {}
    for keyword, item in given.items():
        entries[keyword] = entry = Entry(values.name("the keyword of a race's entry", keyword))
        if isinstance(item, Signal):
            entry.signal = values.name("a signal's name", item.name)
        elif isinstance(item, Sleep):
            entry.duration = values.seconds("Sleep()", item.duration)
        else:
            children[keyword] = request_from_item(replay.job.runtime.registry, item)
    if len({*(names := [entry.signal for entry in entries.values() if entry.signal])}) < len(names):
        raise InvalidJob("two entries of a race wait for the same signal")
    return entries, children
