"""Enqueues the ticks of the app's schedules and of saved ones. Every worker tries."""

from functools import partial

from queuety_async.runtime import Database, Runtime
from queuety_async.schedules.saved import enqueue_ticks
from queuety_async.schedules.schedule import draft_tick, enqueue_tick, is_ahead, register, rewind
from queuety_async.storage.protocol import Mutex, Transaction
from queuety_async.storage.records import Record, SavedSchedule, ScheduleRow, among, at_least
from queuety_async.worker.routes import Routes
from queuety_async.worker.service import Service, log


class _NextTick(Record):
    TABLE = SavedSchedule.TABLE
    due_at: float


class Scheduler(Service):
    def __init__(self, runtime: Runtime, database: Database, routes: Routes) -> None:
        super().__init__()
        self._active = True
        self._runtime = runtime
        self._database = database
        self._routes = routes
        self._registered: set[str] = set()
        self._next_tick: float | None = None
        self.last_now = 0.0  # the latest time that the database gave in its last step

    @property
    def next_tick(self) -> float | None:
        """On the database's clock."""
        if not self._active:
            return None
        return 0 if len(self._runtime.schedules) > len(self._registered) else self._next_tick

    def stop(self) -> None:
        self._active = False

    async def next_saved_tick(self, tx: Transaction) -> float | None:
        found = await tx.find(_NextTick, at_least("due_at", 0), limit=1) if self._active else []
        return found[0].due_at if found else None

    async def step(self) -> None:
        if self._active:
            self.last_now = 0.0
            await self._tick_declared()
            now = await self._database.read(lambda tx: tx.now())
            self.last_now = max(self.last_now, now)
            await self._tick_saved(now)
            self._routes.timers_changed()

    async def _tick_saved(self, now: float) -> None:
        work = partial(enqueue_ticks, until=now)
        while await self._database.write(work, Mutex.SCHEDULES) and self._active:
            pass

    async def _tick_declared(self) -> None:
        if not (schedules := dict(self._runtime.schedules)):
            return
        if new := {name: schedules[name] for name in schedules.keys() - self._registered}:
            await self._database.write(partial(register, schedules=new), Mutex.SCHEDULES)
            self._registered.update(new)
        now, rows = await self._database.read(self._rows)
        self._registered, self.last_now = {row.name for row in rows}, now
        upcoming = []
        for row in rows:
            schedule = schedules[row.name]
            timing = schedule.spec.timing
            if is_ahead(row, timing, now):
                log.warning("the clock has gone back, so the schedule %r starts afresh", row.name)
                await self._database.write(partial(rewind, row=row, now=now), Mutex.SCHEDULES)
                row.ticked_until = now
            upcoming.append(timing.next_after(max(row.ticked_until, now)))
            if (tick := timing.latest(row.ticked_until, now)) is None:
                continue
            try:
                draft = draft_tick(self._runtime, schedule, tick)
            except Exception:
                log.exception("the schedule %r could not make its job", row.name)
                continue
            work = partial(enqueue_tick, schedule=schedule, tick=tick, draft=draft)
            await self._database.write(work, Mutex.SCHEDULES)
        self._next_tick = min(upcoming, default=None)

    async def _rows(self, tx: Transaction) -> tuple[float, list[ScheduleRow]]:
        return await tx.now(), await tx.find(ScheduleRow, among("name", self._registered))
