"""`--workers` and `--reload`: keeping worker processes alive."""

import math
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

import msgspec

from queuety_cli.work.logs import log, logging_to_stderr
from queuety_cli.work.metrics import Address, serving_metrics
from queuety_cli.work.plan import Plan
from queuety_cli.work.stopping import Stop, stop_signals

_GLANCE = 0.1
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_HEALTHY_AFTER = 30.0
_SLACK = 2.0  # a worker that is overdue should get to end itself, and say why

Event = Stop | list[str]  # a request to stop, or the files that have changed


def supervise(plan: Plan, count: int, metrics: Address | None, *, reload: bool) -> None:
    """Keep `count` workers running until a signal comes."""
    events: SimpleQueue[Event] = SimpleQueue()
    with ExitStack() as exits:
        exits.enter_context(logging_to_stderr(plan.log_format, plan.log_level))
        exits.enter_context(stop_signals(events.put))
        if reload:
            from queuety_cli.work.watching import watching_sources

            exits.enter_context(watching_sources(events.put))
        # A mistake that every worker would die of is reported once, here, and ends the command.
        app = plan.load_code()
        plan.worker(app)
        with app:
            if metrics is not None:
                exits.enter_context(app)
                exits.enter_context(serving_metrics(app, metrics))
        log.info("supervising %d worker processes", count)
        slots = [Slot(plan, app.settings.shutdown_grace) for _ in range(count)]
        _tend(slots, events)
        log.info("all workers have stopped")


def _tend(slots: list[Slot], events: SimpleQueue[Event]) -> None:
    stopping = False
    while not stopping or any(slot.process for slot in slots):
        with suppress(Empty):
            event = events.get(timeout=_GLANCE)
            if isinstance(event, Stop):
                stopping = True
            else:
                log.info("reloading, for a change in %s", ", ".join(event))
            for slot in slots:
                slot.stop(event if isinstance(event, Stop) else Stop.GRACEFULLY)
        for slot in slots:
            slot.reap()
            if not stopping:
                slot.start_if_due()


class Slot:
    """The place of one worker process, and of each that replaces it."""

    def __init__(self, plan: Plan, grace: float) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._plan = plan
        self._grace = grace
        self._pause = _FIRST_PAUSE
        self._start_at = 0.0
        self._kill_at = math.inf

    def start_if_due(self) -> None:
        """Fill the slot, if it is empty and its pause is over."""
        if self.process is None and time.monotonic() >= self._start_at:
            self._start_at, self._kill_at = time.monotonic(), math.inf
            # -P: a file in the current folder must not shadow a module that we import.
            arguments = [sys.executable, "-P", "-m", "queuety_cli.work.child"]
            if sys.dont_write_bytecode:
                arguments.insert(1, "-B")
            try:
                self.process = subprocess.Popen(arguments, stdin=subprocess.PIPE, bufsize=0)
            except OSError as error:
                self._back_off(f"a worker process could not be started ({error})")
            self._tell(msgspec.json.encode(self._plan))

    def stop(self, how: Stop) -> None:
        """Ask the process to stop. Any successor starts without a pause."""
        self._pause, self._start_at = _FIRST_PAUSE, 0
        self._kill_at = min(self._kill_at, how.deadline(self._grace) + _SLACK)
        self._tell(how.encode())

    def reap(self) -> None:
        """Empty the slot if its process has ended, or is overdue to."""
        if (process := self.process) is None:
            return
        if time.monotonic() >= self._kill_at and process.poll() is None:
            log.error("the worker process %d did not stop in time, and is killed", process.pid)
            process.kill()
            process.wait()
        if (code := process.poll()) is not None:
            process.communicate()
            self.process = None
            if self._kill_at == math.inf:
                end = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
                self._back_off(f"the worker process {process.pid} {end}")

    def _back_off(self, what_happened: str) -> None:
        if time.monotonic() - self._start_at >= _HEALTHY_AFTER:
            self._pause = _FIRST_PAUSE
        log.error("%s; another starts in %g s", what_happened, self._pause)
        self._start_at = time.monotonic() + self._pause
        self._pause = min(self._pause * 2, _LONGEST_PAUSE)

    def _tell(self, line: bytes) -> None:
        if self.process is not None and self.process.stdin is not None:
            with suppress(BrokenPipeError):  # it has died, which `reap` will see
                self.process.stdin.write(line + b"\n")
