"""Changes. Each is checked against what its page showed, and gives a sentence on what it did."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from queuety_async import ConfigurationError, InvalidState, JobRecord, JobStatus, Queuety
from queuety_async.admin.bulk import CANCELLABLE, DELETABLE
from queuety_async.dashboard import states
from queuety_async.dashboard.addresses import job_id
from queuety_async.dashboard.filters import TypedFilter
from queuety_async.integrations.counting import count_of
from queuety_async.values import counted

type Form = Mapping[str, str]  # a form's fields, and the job's id from the path

#: The statuses that each bulk action takes.
BULK = {"retry": (JobStatus.BURIED,), "cancel": CANCELLABLE, "delete": DELETABLE}


@dataclass(frozen=True)
class Actions:
    app: Queuety
    # So that of two requests from one double click, the second sees what the first has done.
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _bulk_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def retry(self, form: Form) -> str:
        step = _number(form, "from_step")
        async with self._lock:
            _check(form, states.run(job := await self._job(form)), f"Job {job.id}")
            warning = await self.app.retry(job.id, step)
        return warning or f"Retried job {job.id}{f' from step {step}' if step else ''}."

    async def run_now(self, form: Form) -> str:
        async with self._lock:
            _check(form, states.run(job := await self._job(form)), f"Job {job.id}")
            await self.app.run_now(job.id)
        return f"Job {job.id} is due now."

    async def cancel(self, form: Form) -> str:
        async with self._lock:
            _check(form, states.fate(job := await self._job(form)), f"Job {job.id}")
            await self.app.cancel(job.id, graceful := "graceful" in form)
        if graceful:
            return f"Job {job.id} is being cancelled, and may take steps to compensate."
        return f"Cancelled job {job.id}."

    async def delete(self, form: Form) -> str:
        async with self._lock:
            _check(form, states.fate(job := await self._job(form)), f"Job {job.id}")
            await self.app.delete(job.id)
        return f"Deleted job {job.id}."

    async def signal(self, form: Form) -> str:
        if not (text := form.get("payload", "").strip()):
            raise ConfigurationError("give the signal's JSON; to send nothing, type null")
        try:
            payload = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"the signal's payload is not JSON: {error}") from None
        target, name = job_id(form["id"]), form.get("name", "").strip()
        step = _number(form, "step") if name in form.get("awaited", "").splitlines() else None
        async with self._lock:
            _check(form, states.question(flow := await self.app.workflow(target)), f"Job {target}")
            if flow is not None and step is None:  # then only the count tells of a second sending
                _check(form, str(len(flow.unread_signals)), f"Job {target}", "unread")
            await self.app.signal(target, name, payload, step)
        return f"Sent job {target} the signal {name!r}."

    async def retry_all(self, form: Form) -> str:
        async with self._bulk_lock:
            count = await self.app.retry_buried(**await self._as_shown(form, "retry"))
        return count.describe()

    async def cancel_all(self, form: Form) -> str:
        async with self._bulk_lock:
            count = await self.app.cancel_all(**await self._as_shown(form, "cancel"))
        return f"Cancelled {counted(count, 'job')}."

    async def delete_all(self, form: Form) -> str:
        async with self._bulk_lock:
            count = await self.app.delete_all(**await self._as_shown(form, "delete"))
        return f"Deleted {counted(count, 'job')}."

    async def pause(self, form: Form) -> str:
        async with self._lock:
            await self.app.pause(name := await self._queue(form, is_paused=False))
        return f"Paused the queue {name!r}. Its running jobs will finish."

    async def resume(self, form: Form) -> str:
        async with self._lock:
            await self.app.resume(name := await self._queue(form, is_paused=True))
        return f"Resumed the queue {name!r}."

    async def set_limit(self, form: Form) -> str:
        if (capacity := _number(form, "capacity")) is None:
            raise ConfigurationError("give the limit's capacity; 0 holds all its jobs")
        async with self._lock:
            await self.app.set_limit(name := await self._limit(form), capacity)
        return f"Set {name} to {capacity:,}."

    async def reset_limit(self, form: Form) -> str:
        async with self._lock:
            await self.app.set_limit(name := await self._limit(form), None)
        return f"{name} has its code's capacity again."

    async def release_limit(self, form: Form) -> str:
        async with self._lock:
            await self.app.release_limit(name := await self._limit(form))
        return f"Released {name}."

    async def delete_schedule(self, form: Form) -> str:
        if not await self.app.delete_schedule(name := form.get("name", "")):
            raise InvalidState(f"the schedule {name!r} is gone, or a live worker declares it")
        return f"Removed the schedule {name!r}."

    async def _job(self, form: Form) -> JobRecord:
        return await self.app.get(job_id(form["id"]))

    async def _queue(self, form: Form, *, is_paused: bool) -> str:
        name = form.get("queue", "")
        if name and is_paused != any(q.name == name and q.paused for q in await self.app.queues()):
            raise InvalidState(f"the queue {name!r} is {'not' if is_paused else 'already'} paused")
        return name

    async def _limit(self, form: Form) -> str:
        name = form.get("name", "")
        own = (limit for limit in await self.app.limits() if limit.name == name)
        _check(form, states.override(limit := next(own, None)), f"The limit {name}")
        # Until the moment that the page gave, only a release or a new snooze can move that moment.
        if (frees_at := _moment(form, "frees_at")) and frees_at > datetime.now(UTC):
            _check(form, str(limit and limit.frees_at), f"The limit {name}", "frees_at")
        return name

    async def _as_shown(self, form: Form, action: str) -> dict[str, Any]:
        """Return the filter, bounded to the jobs that there were. Those may since have left it."""
        typed = TypedFilter.of(form)
        for mistake in typed.mistakes.values():
            raise ConfigurationError(mistake)
        if action != "retry" and not typed.keywords:
            raise ConfigurationError(f"to {action} many jobs, filter them first")
        wanted = typed.keywords | {
            "before": _number(form, "before"),
            "after": _number(form, "after"),
            "ended_before": _moment(form, "read_at"),
        }
        if (shown := _number(form, "count")) is not None:
            now = await count_of(self.app, BULK[action], wanted)
            if not 0 < now <= shown:
                raise InvalidState(
                    f"the page showed {counted(shown, 'job')}, but {now:,} match now, "
                    "so nothing was done"
                )
        return wanted


def _check(form: Form, state: str, subject: str, field: str = "seen") -> None:
    if form.get(field, state) != state:
        raise InvalidState(f"{subject} has changed since this page showed it, so nothing was done")


def _number(form: Form, name: str) -> int | None:
    if (text := form.get(name, "").strip()) and not re.fullmatch("[0-9]{1,18}", text):
        raise ConfigurationError(f"{name} must be a whole number, not {text[:40]!r}")
    return int(text) if text else None


def _moment(form: Form, name: str) -> datetime | None:
    try:
        return datetime.fromisoformat(form[name]).astimezone(UTC) if name in form else None
    except ValueError, OverflowError:
        raise ConfigurationError(f"{name} must be a time, not {form[name][:40]!r}") from None
