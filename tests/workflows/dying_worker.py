"""A worker that kills itself at each boundary of a workflow's steps, the first time it is there."""

import os
import signal
from dataclasses import dataclass

from queuety_async import Job, Queuety, Workflow
from queuety_async.transitions import reporting
from queuety_async.worker import completer
from tests.support.processes import Journal, serve

journal = Journal()


def die_once(place):
    if not journal.entries("died", place=place):
        journal.write("died", place=place)
        os.kill(os.getpid(), signal.SIGKILL)


@dataclass
class Double(Job[int]):
    handler_name = "dying.double"
    number: int
    tries = 100

    async def handle(self):
        die_once(f"in child {self.number}")
        return self.number * 2


@dataclass
class Doomed(Workflow):
    handler_name = "dying.workflow"
    tries = 100
    max_cost_units = 4

    async def handle(self):
        die_once("at the start")
        first = await self.run(Double(1))
        die_once("after run")
        several = await self.run_all([Double(first), Double(first + 1)])
        die_once("after run_all")
        await self.sleep(0)
        die_once("after sleep")
        last = await self.run(Double(await self.wait_for_signal("number")))
        die_once("at the end")
        return [first, several, last]


def die_around_each_steps_commit():
    open_steps, commit_once, opened = reporting.open_steps, completer.commit_once, []

    async def open_and_die(unit, requests, failed):
        await open_steps(unit, requests, failed)
        for _, request in requests:
            die_once(f"before step {request.number} commits")
            opened.append(request.number)

    async def commit_and_die(database, work):
        numbers = []

        async def noting_steps(unit):
            answer = await work(unit)
            numbers[:] = opened
            opened.clear()
            return answer

        answer = await commit_once(database, noting_steps)
        for number in numbers:
            die_once(f"after step {number} commits")
        return answer

    reporting.open_steps, completer.commit_once = open_and_die, commit_and_die


if __name__ == "__main__":
    die_around_each_steps_commit()
    serve(Queuety(), journal)
