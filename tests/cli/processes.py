"""Real `queuety-async` processes, and waiting on them from sync tests."""

import os
import pty
import re
import signal
import subprocess
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from queuety_cli.work.stopping import ECHO
from tests.support.queues import PATIENCE

PROGRAM = Path(sysconfig.get_path("scripts"), "queuety-async")
APP = ("--app", "tests.cli.jobs:app")

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def until(check):
    deadline = time.monotonic() + PATIENCE
    while not (answer := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return answer


def started(queue, handler):
    """The id of a new job, once its handler runs."""
    job_id = queue.dispatch(handler).blocking()
    until(Path(f"started-{job_id}").exists)
    return job_id


def result(queue, job_id):
    return queue.result(job_id, PATIENCE).blocking()


def worker_pids(queue, count):
    until(lambda: len(queue.workers().blocking()) == count)
    return {worker.pid for worker in queue.workers().blocking()}


def is_gone(pid):
    """A container's first process may never reap an orphan, so a zombie counts as gone."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


def on_a_terminal(*arguments):
    """All that a command draws."""
    screen, terminal = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    drawn = b""
    with subprocess.Popen([PROGRAM, *arguments], env=os.environ | {"TERM": "xterm"}, **streams):
        os.close(terminal)
        with suppress(OSError), open(screen, "rb", buffering=0) as reader:
            while chunk := reader.read(65536):
                drawn += chunk
    return drawn.decode()


class Command(subprocess.Popen):
    """In a process group of its own, which is killed at the end of the block."""

    def __init__(self, folder, arguments, stdin=subprocess.DEVNULL, **env):
        descriptor, self._log = tempfile.mkstemp(".log", dir=folder)
        with open(descriptor, "w") as log:
            super().__init__(
                [PROGRAM, *map(str, arguments)],
                stdin=stdin,
                stdout=log,
                stderr=log,
                env=os.environ | {name: str(value) for name, value in env.items()},
                start_new_session=True,
            )

    def __exit__(self, *exception):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*exception)
        print(self.output)

    @property
    def output(self):
        return Path(self._log).read_text()

    def says(self, pattern):
        return until(lambda: re.search(pattern, self.output))

    def stop(self):
        self.terminate()
        return self.wait(PATIENCE)

    def stop_at_once(self):
        self.terminate()
        self.says("stopping: ")
        time.sleep(ECHO)
        return self.stop()
