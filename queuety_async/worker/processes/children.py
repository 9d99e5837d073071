"""A worker's child processes: started when needed, reused, and killed with what they started."""

import asyncio
import logging
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
from contextlib import suppress
from contextvars import Context
from multiprocessing.process import BaseProcess
from typing import Any

from msgspec.structs import replace

from queuety_async.errors import ProcessDied
from queuety_async.runtime import Runtime
from queuety_async.runtime.runtime import CHILD_NAME
from queuety_async.worker.attempt import Attempt
from queuety_async.worker.deadlines import Deadlines
from queuety_async.worker.processes import child
from queuety_async.worker.processes.messages import LENGTH, Call, Load, Outcome, Run, framed

JOBS_FOR_EACH_CHILD = 1000
_LOADING_TIME = 120
# Its input is a pipe from the worker, which the system closes however the worker ends. Unlike a
# thread of the child, it needs no turn at that interpreter.
_GUARD = "trap '' TERM; read line; kill -s KILL -- -$0 $0"


class Children:
    """`Pools` bounds how many jobs come here at once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._idle: list[_Child] = []
        self._all: set[_Child] = set()

    async def run(self, attempt: Attempt, deadlines: Deadlines) -> Any:
        process, outcome = self._take(), None
        try:
            if attempt.handler not in process.loaded:
                deadlines.allow(attempt, _LOADING_TIME)
                (await process.ask(self._load(attempt), attempt)).unwrap()
                process.loaded.add(attempt.handler)
                deadlines.allow(attempt, attempt.policy.timeout)
            policy = replace(attempt.policy, layers=(), observers=())
            outcome = await process.ask(Run(attempt.row, policy), attempt)
        finally:
            process.jobs += 1
            if outcome is None or process.jobs >= JOBS_FOR_EACH_CHILD:
                process.kill()
            else:
                self._idle.append(process)
        return outcome.unwrap()

    async def close(self) -> None:
        for process in self._all:
            process.kill()
        if self._all:
            await asyncio.wait([process.serving for process in self._all], timeout=2)

    def _take(self) -> _Child:
        while self._idle:
            if (process := self._idle.pop()).is_alive:
                return process
        self._all.add(process := _Child())
        process.serving.add_done_callback(lambda _: self._all.discard(process))
        return process

    def _load(self, attempt: Attempt) -> Load:
        runtime = self._runtime
        try:
            source = pickle.dumps(attempt.definition.source)
        except Exception as error:
            raise child.not_importable(attempt.handler, error) from None
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        levels = {each.name: each.level for each in loggers if isinstance(each, logging.Logger)}
        set_up = None if runtime.framework is None else runtime.framework.child_set_up()
        return Load(attempt.handler, source, set_up, runtime.identity, runtime.settings, levels)


class _Child:
    def __init__(self) -> None:
        self.jobs = 0
        self.loaded: set[str] = set()
        self._is_killed = False
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self._process = _spawned(theirs)
        guard = ["/bin/sh", "-c", _GUARD, str(self._process.pid)]
        self._guard = subprocess.Popen(
            guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._heard: asyncio.Queue[Call | Outcome | None] = asyncio.Queue()
        self._writer: asyncio.Future[asyncio.StreamWriter] = asyncio.Future()
        self._fate = ""
        self.serving = asyncio.create_task(self._serve(), context=Context())

    @property
    def is_alive(self) -> bool:
        return not self._is_killed and self._process.exitcode is None

    async def ask(self, message: Load | Run, attempt: Attempt) -> Outcome:
        writer = await asyncio.shield(self._writer)
        writer.write(framed(message))
        while isinstance(heard := await self._heard.get(), Call):
            writer.write(framed(await _answer(heard, attempt)))
        if heard is None:
            raise ProcessDied(f"its process, {self._process.pid}, {self._fate}")
        return heard

    def kill(self) -> None:
        if not self._is_killed:
            self._is_killed = True
            with suppress(ProcessLookupError, PermissionError):  # it has no group yet, or no more
                os.killpg(self._process.pid or 0, signal.SIGKILL)
            self._process.kill()
            self._guard.kill()

    async def _serve(self) -> None:
        """Read for as long as it lives, since its threads may log between two jobs."""
        reader, writer = await asyncio.open_connection(sock=self._socket, limit=1 << 22)
        self._writer.set_result(writer)
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    (size,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
                    message = pickle.loads(await reader.readexactly(size))
                    if not isinstance(message, logging.LogRecord):
                        self._heard.put_nowait(message)
                    elif (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                        logger.handle(message)
            await self._ended(within=1)  # one that is exiting by itself has a status to tell
        finally:
            self.kill()
            writer.transport.abort()
            await self._ended(within=5)
            with self._guard:
                self._fate = _fate(self._process.exitcode)
            self._heard.put_nowait(None)

    async def _ended(self, within: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(within):
                while self._process.exitcode is None:
                    await asyncio.sleep(0.002)


def _spawned(connection: socket.socket) -> BaseProcess:
    # It inherits the mask, so a signal that is meant for the worker cannot end it as it starts.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, child.STOP_SIGNALS)
    # A daemon is refused children because it could orphan them, which the guard prevents.
    parent = multiprocessing.current_process()
    was_daemon, parent.daemon = parent.daemon, False
    try:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=child.main, args=(connection,), name=CHILD_NAME)
        process.start()
        return process
    finally:
        parent.daemon = was_daemon
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


async def _answer(call: Call, attempt: Attempt) -> Outcome:
    try:
        if call.name == "store":
            return Outcome.of(await attempt.runtime.database.inserts.store(*call.arguments))
        return Outcome.of(await getattr(attempt, call.name)(*call.arguments))
    except Exception as error:
        return Outcome.of_error(error)


def _fate(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in signal.Signals else f"signal {-code}"
    return f"was killed by {name}" + (
        ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
    )
