"""A workflow with every kind of step, and a worker that is killed at a random line of ours."""

import os
import random
import signal
import sys
import threading
from dataclasses import dataclass

from queuety_async import Bury, Job, JobFailed, Queuety, Signal, Sleep, Workflow, current_job
from queuety_async.errors import WorkflowCancelled
from tests.support.processes import ROOT, Journal, serve

journal = Journal()


def act(name) -> str:
    journal.write("ran", name=name)
    if name == "declined":
        raise Bury(name)
    return name


async def act_aloud(name) -> str:
    await current_job().emit(name)
    return act(name)


@dataclass
class Act(Job[str]):
    name: str
    tries = 100

    async def handle(self):
        return await act_aloud(self.name)


@dataclass
class Agent(Workflow):
    handler_name = "killed.agent"
    tries = 100

    async def handle(self):
        seen = [await self.step(act_aloud, "async"), await self.step(act, "plain")]
        seen += await self.patched("new"), await self.run(Act("child"))
        try:
            await self.step(act, "declined")
        except JobFailed:
            seen += await self.run_all([Act("first"), Act("second")])
        await self.sleep(0)
        seen.append(await self.wait_for_signal("go"))
        seen += await self.race(child=Act("entry"), stop=Signal("stop"), late=Sleep(1e6))
        try:
            await self.wait_for_signal("never")
        except WorkflowCancelled:
            await self.step(act_aloud, "undo")
            await self.run(Act("undo more"))
            await self.step(act, repr(seen))


def die_after(calls):
    """Count the calls of the queue's workflow code, on every thread."""

    def count(frame, event, argument):
        nonlocal calls
        path = frame.f_code.co_filename.removeprefix(str(ROOT))
        is_ours = "/tests/" not in path and any(p in path for p in ("workflows", "step", "races"))
        if event == "call" and is_ours and (calls := calls - 1) < 0:
            journal.write("died")
            os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(count)
    sys.setprofile(count)


if __name__ == "__main__":
    app = Queuety()
    die_after(random.Random(sys.argv[1]).randrange(10, 60 + 25 * int(sys.argv[1])))
    serve(app, journal)
