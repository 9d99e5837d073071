"""Workers in processes of their own, and a journal of what they did that no queue can touch."""

import asyncio
import json
import logging
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.support.queues import eventually

ROOT = Path(__file__).parents[2]
WORKER_SCRIPT = "tests.support.worker_script"


class Journal:
    """Lines of JSON. Each is one appending write, so it outlives a SIGKILL and is never torn."""

    def __init__(self, path=None):
        self.path = Path(path or os.environ["JOURNAL"])
        self._file = None

    def write(self, event, **fields):
        if self._file is None:
            self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        entry = {"event": event, "pid": os.getpid(), "at": time.time(), **fields}
        os.write(self._file, f"{json.dumps(entry)}\n".encode())

    def __iter__(self):
        if self.path.exists():
            with self.path.open() as lines:
                yield from (SimpleNamespace(**json.loads(x)) for x in lines if x.endswith("\n"))

    def entries(self, event, **fields):
        wanted = {"event": event, **fields}.items()
        return [entry for entry in self if wanted <= vars(entry).items()]

    async def shows(self, event, times=1, **fields):
        """The matching entries, once there are this many."""
        await eventually(lambda: len(self.entries(event, **fields)) >= times)
        return self.entries(event, **fields)


class Fleet:
    """Starts processes that use one queue. Leaving its block kills those that are left."""

    def __init__(self, database, folder):
        self.database = database
        self.folder = folder
        self.journal = Journal(folder / "journal")
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.wait()

    def spawn(self, module=WORKER_SCRIPT, *arguments, **settings):
        """Run a module. Each of `settings` goes into its environment, as QUEUETY_<NAME>."""
        env = {f"QUEUETY_{name.upper()}": str(value) for name, value in settings.items()}
        env = {**os.environ, **self.database.env, **env, "JOURNAL": str(self.journal.path)}
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, arguments)],
                cwd=ROOT,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.processes.append(process)
        return process

    async def worker(self, module=WORKER_SCRIPT, *arguments, **settings):
        """Run a module that calls `serve`, and return once its worker has started."""
        process = self.spawn(module, *arguments, **settings)
        await eventually(
            lambda: process.poll() is not None or self.journal.entries("ready", pid=process.pid)
        )
        assert self.journal.entries("ready", pid=process.pid), self.output
        return process

    @property
    def output(self):
        """All that the processes have printed and logged."""
        return (self.folder / "output").read_text()

    def freeze(self, process):
        """SIGSTOP, but not in a write to SQLite: that would stop every other process too."""
        with write_lock(self.database):
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self, process):
        process.send_signal(signal.SIGCONT)

    def open_gate(self, name):
        """Let the jobs that wait at this gate go on."""
        (self.folder / name).touch()


@contextmanager
def write_lock(database):
    """Hold SQLite's write lock, as another program might. Postgres has no such lock."""
    if database.backend != "sqlite":
        yield
        return
    path = database.url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
        patience = time.monotonic() + 30
        while not connection.in_transaction:
            try:
                connection.execute("begin immediate")
            except sqlite3.OperationalError:  # SQLite's own waiting starves among busy writers
                if time.monotonic() > patience:
                    raise
                time.sleep(0.001)
        yield


async def exit_code(process):
    await eventually(lambda: process.poll() is not None)
    return process.returncode


def serve(app, journal, **worker_arguments):
    """In a worker's process: work until SIGTERM, or until the parent process has gone."""

    async def work():
        async with app.worker(**worker_arguments) as worker:
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, worker.stop)
            journal.write("ready")
            stopped = asyncio.create_task(worker.wait())
            while not stopped.done() and os.getppid() == parent:
                await asyncio.wait([stopped], timeout=1)

    parent = os.getppid()
    logging.basicConfig(format="%(asctime)s %(process)d %(levelname)s %(message)s")
    asyncio.run(work())
