"""Jobs for child processes, which import them from here."""

import asyncio
import ctypes
import logging
import multiprocessing
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

from queuety_async import Bury, Job, Queuety, Snooze, current_job
from tests.support.processes import Journal, serve


class Picky(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


@dataclass
class Note(Job[str]):
    handler_name = "process.note"
    text: str

    async def handle(self):
        return self.text


@dataclass
class Act(Job):
    handler_name = "process.act"
    action: str = "pid"
    argument: str = ""
    executor = "process"
    tries = 1

    def handle(self):
        return getattr(self, self.action)()

    def pid(self):
        return os.getpid()

    def spin(self):
        """It keeps the interpreter to itself, and has a child of its own."""
        helper = subprocess.Popen(["sleep", "300"])
        Journal(self.argument).write("spinning", helper=helper.pid)
        re.match("(a*)*b", "a" * 100)

    def segfault(self):
        ctypes.string_at(0)

    def be_killed(self):
        os.kill(os.getpid(), 9)

    def leave(self):
        os._exit(3)

    def fail(self):
        errors = {"value": ValueError("no good"), "picky": Picky(7, "why"), "bury": Bury("never")}
        raise errors.get(self.argument) or SystemExit(0)

    def snooze(self):
        if not current_job().snoozes:
            raise Snooze(60)

    def lock(self):
        return threading.Lock()

    def use_state(self):
        return current_job().state

    def transact(self):
        return current_job().transaction()

    def fan_out(self):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            return pool.map(abs, [-1, -2])

    def delegate(self):
        print("printed by a child")
        with ThreadPoolExecutor() as threads:
            return threads.submit(lambda: Note.dispatch("from a thread").blocking()).result()

    def talk(self):
        job = current_job()
        job.progress(1, 2, "half").blocking()
        job.emit({"id": job.id}).blocking()
        logging.getLogger("shop").warning("made %s", "it", extra={"lock": threading.Lock()})
        logging.getLogger("shop").debug("unwanted")
        first = Note.dispatch("one").blocking()
        return [first, Note.with_chain([Note("two"), Note("three")]).dispatch().blocking()]


@dataclass
class Typed(Job):
    handler_name = "process.typed"
    day: date
    executor = "process"

    async def handle(self) -> date:
        await asyncio.gather(Note.dispatch("async"), current_job().progress(1))
        return self.day


def double(payload):
    return payload["n"] * 2


if __name__ == "__main__":
    sys.modules["tests.worker.process_jobs"] = sys.modules[__name__]
    serve(Queuety(), Journal())
