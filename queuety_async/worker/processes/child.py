"""A child process: it runs one job at a time, and asks its worker for what needs the database."""

import asyncio
import inspect
import io
import logging
import logging.handlers
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

from queuety_async import values
from queuety_async.definitions.calling import call_here
from queuety_async.definitions.definition import Definition, HandlerDefinition, define_class
from queuety_async.errors import InvalidJob, InvalidState
from queuety_async.jobs.running import RunningJob
from queuety_async.runtime import Runtime
from queuety_async.runtime.context import CURRENT_JOB, PROCESS_JOB
from queuety_async.runtime.deferred import Deferred
from queuety_async.runtime.runtime import ALL_RUNTIMES
from queuety_async.worker.processes.messages import LENGTH, Call, Load, Outcome, Run, framed

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_PLAIN = (str, int, float, bool, type(None))


def main(connection: socket.socket) -> None:
    os.setsid()  # so that what it starts is killed with it, and Ctrl-C reaches only the worker
    connection.setblocking(True)
    connection.set_inheritable(False)
    # A service manager signals every process of the service, but it is for the worker to stop us.
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    # Ignoring a signal for a moment drops one that came while this process was starting.
    signal.signal(signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a child is killed, and so never flushes at exit
        sys.stdout.reconfigure(line_buffering=True)
    os.register_at_fork(after_in_child=lambda: _after_fork(connection))
    link, code = _Link(connection), dict[str, tuple[Definition, Runtime]]()
    with asyncio.Runner() as runner:
        while (message := link.receive()) is not None:
            try:
                if isinstance(message, Load):
                    code[message.handler], value = _load(message, link), None
                else:
                    value = _run(message, *code[message.row.handler], link, runner)
                outcome = Outcome.of(value)
            except BaseException as error:
                outcome = Outcome.of_error(error)
            link.finish(outcome)


def _after_fork(connection: socket.socket) -> None:
    """Or the worker would miss this process's death, and `Pool.terminate` would hang."""
    connection.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    logging.getLogger().handlers.clear()
    PROCESS_JOB[0] = None


class _Link:
    """Any of a job's threads may use it."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending, self._calling = threading.Lock(), threading.Lock()

    def put_nowait(self, message: object) -> None:
        data = framed(message)
        with self._sending:
            self._connection.sendall(data)

    def receive(self) -> Any:
        if len(head := self._read(LENGTH.size)) < LENGTH.size:
            return None
        return pickle.loads(self._read(*LENGTH.unpack(head)))

    def call(self, job: RunningJob, name: str, *arguments: object) -> Any:
        with self._calling:
            if job is not PROCESS_JOB[0]:
                raise InvalidState(f"job {job.id} has ended")
            self.put_nowait(Call(name, arguments))
            return self.receive().unwrap()

    def finish(self, outcome: Outcome) -> None:
        with self._calling:
            PROCESS_JOB[0] = None
            self.put_nowait(outcome)

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size and (part := self._connection.recv(min(size - len(data), 1 << 20))):
            data += part
        return data


class _Forwarder(logging.handlers.QueueHandler):
    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        plain: logging.LogRecord = super().prepare(record)
        vars(plain).update({k: str(v) for k, v in vars(plain).items() if type(v) not in _PLAIN})
        return plain


class _Remote(Deferred[None]):
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def blocking(self) -> None:
        self._used = True
        self._call()

    async def _perform(self) -> None:
        self._call()


class ChildJob(RunningJob):
    """What `current_job()` gives. The base class only checks the arguments."""

    def __init__(self, runtime: Runtime, run: Run, link: _Link) -> None:
        self.runtime, self.row, self.policy, self._link = runtime, run.row, run.policy, link
        self.store_in_worker = lambda drafts: link.call(self, "store", drafts)

    @property
    def state(self) -> Any:
        raise InvalidState("current_job().state stays in the worker: a child process has none")

    def progress(
        self, done: float, total: float | None = None, message: str | None = None
    ) -> Deferred[None]:
        super().progress(done, total, message)
        return self._remotely("progress", done, total, None if message is None else str(message))

    def emit(self, value: object) -> Deferred[None]:
        super().emit(value)
        return self._remotely("emit", value)

    def charge(self, units: int, key: values.Key | None = None) -> Deferred[None]:
        return self._remotely("charge", units, key)

    def transaction(self, session: Any = None) -> Any:
        raise InvalidState("transaction() cannot be used in a child process")

    def _remotely(self, name: str, *arguments: object) -> Deferred[None]:
        return _Remote(lambda: self._link.call(self, name, *arguments))


def not_importable(handler: str, cause: Exception) -> InvalidJob:
    return InvalidJob(
        f"a child process cannot import the handler {handler!r}: "
        f"define it at the top of a module ({cause})"
    )


def _load(load: Load, link: _Link) -> tuple[Definition, Runtime]:
    if load.set_up is not None:
        load.set_up()
    try:
        source = pickle.loads(load.source)
    except AttributeError as error:  # it was defined in a notebook, or under `if __name__`
        raise not_importable(load.handler, error) from None
    is_class = hasattr(source, "handler_aliases")
    definition = define_class(source) if is_class else HandlerDefinition(load.handler, source, {})
    # Importing the code has most likely made a copy of the worker's app.
    copies = [runtime for runtime in ALL_RUNTIMES if runtime.identity == load.identity]
    runtime = copies[0] if len(copies) == 1 else Runtime(load.settings, (), None)
    runtime.settings = load.settings
    # It may also have set up logging, but the worker's handlers are to get each record once.
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        if isinstance(logger, logging.Logger):
            logger.handlers, logger.propagate, logger.disabled = [], True, False
    for name, level in load.log_levels.items():
        logging.getLogger(name).setLevel(level)
    logging.root.addHandler(_Forwarder(link))  # type: ignore[arg-type]
    return definition, runtime


def _run(
    run: Run, definition: Definition, runtime: Runtime, link: _Link, runner: asyncio.Runner
) -> object:
    job = PROCESS_JOB[0] = ChildJob(runtime, run, link)
    context = Context()
    context.run(CURRENT_JOB.set, job)
    job.instance = context.run(definition.load, run.row.payload)
    value = context.run(call_here, definition.bound(job))
    if inspect.isawaitable(value):
        return runner.run(_awaited(value, runtime), context=context)
    return value


async def _awaited(awaitable: Awaitable[object], runtime: Runtime) -> object:
    try:
        return await awaitable
    finally:
        if runtime.framework is not None:
            await runtime.framework.in_thread(runtime.framework.close_connections)
