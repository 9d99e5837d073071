"""The soak's processes, and what is done to them."""

import asyncio
import signal
import time
from dataclasses import dataclass
from functools import partial

from tests.soak.rules import LEASE, PRODUCERS, WORKERS
from tests.support.processes import write_lock

_NEARLY_DONE = 2000


@dataclass
class Fault:
    kind: str
    pid: int | None  # None if it was done to the database
    began: float
    ended: float


class Saboteur:
    def __init__(self, fleet, server, random, jobs, rate):
        self.faults = []
        self._fleet = fleet
        self._server = server
        self._random = random
        shares = (-(-jobs // PRODUCERS), rate // PRODUCERS, random.getrandbits(32))
        self._starters = [
            *[partial(fleet.spawn, "tests.soak.worker", stale_timeout=LEASE)] * WORKERS,
            *(partial(fleet.spawn, "tests.soak.producer", n, *shares) for n in range(PRODUCERS)),
        ]
        self._processes = [start() for start in self._starters]

    @property
    def workers(self):
        return self._processes[:WORKERS]

    @property
    def is_producing(self):
        """Raises if a process has ended that nobody killed."""
        codes = [process.poll() for process in self._processes]
        if any(code is not None for code in codes[:WORKERS]) or any(codes):
            raise RuntimeError(f"a process ended by itself: see {self._fleet.folder / 'output'}")
        return None in codes[WORKERS:]

    async def run(self):
        """One fault after another, a few seconds apart, until nearly all the jobs have run."""
        deck = []
        while True:
            await asyncio.sleep(self._random.uniform(1.5, 3))
            if not self.is_producing and await self._backlog() < _NEARLY_DONE:
                return
            # Drawn without putting back, so that a short run meets every kind too.
            deck = deck or self._random.sample([self._kill, self._freeze, self._restart] * 2, 6)
            began = time.time()
            kind, pid = await deck.pop()()
            self.faults.append(Fault(kind, pid, began, time.time()))

    async def _backlog(self):
        return (await self._fleet.database.sql("select count(*) from {jobs}"))[0][0]

    async def _kill(self):
        place = self._choose()
        victim = self._processes[place]
        victim.kill()
        victim.wait()
        self._processes[place] = self._starters[place]()
        return "SIGKILL", victim.pid

    async def _freeze(self):
        victim = self._processes[self._choose()]
        victim.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._random.uniform(0.5, 1.7) * LEASE)
        victim.send_signal(signal.SIGCONT)
        return "SIGSTOP", victim.pid

    async def _restart(self):
        if self._server is not None:
            await asyncio.to_thread(
                self._server.restart, self._random.choice(["fast", "immediate"])
            )
            return "database restart", None
        with write_lock(self._fleet.database):  # SQLite has no server to restart
            await asyncio.sleep(self._random.uniform(0.2, 1.3) * LEASE)
        return "database lock", None

    def _choose(self):
        weights = [2] * WORKERS + [1] * PRODUCERS
        return self._random.choices(range(len(weights)), weights)[0]
