"""A worker whose jobs do as their payloads say, and note in the journal when they start and end.

python -m tests.support.worker_script [--concurrency N] [--also HANDLER] [--tick SECONDS]
"""

import argparse
import asyncio
import os
import signal
import time

from queuety_async import Handler, Queuety, current_job
from tests.support.processes import Journal, serve

journal = Journal()


class Work(Handler):
    """The payload's keys, in the order in which they act: gate, sleep, block, die, fail."""

    async def handle(self, payload):
        job = current_job()
        journal.write("start", job=job.id, attempt=job.attempt, handler=job.handler)
        try:
            while "gate" in payload and not (journal.path.parent / payload["gate"]).exists():
                await asyncio.sleep(0.01)
            await asyncio.sleep(payload.get("sleep", 0))
        except asyncio.CancelledError:
            journal.write("cancelled", job=job.id)
            if not payload.get("stubborn"):
                raise
        time.sleep(payload.get("block", 0))
        if payload.get("die"):
            os.kill(os.getpid(), signal.SIGKILL)
        journal.write("end", job=job.id)
        if job.attempt <= payload.get("fail", 0):
            raise RuntimeError("as it was told to")
        return os.getpid()

    async def failed(self, payload, exception):
        journal.write("failed", exception=type(exception).__name__)
        while "hook_gate" in payload and not (journal.path.parent / payload["hook_gate"]).exists():
            await asyncio.sleep(0.01)
        if payload.get("hook_dies"):
            os.kill(os.getpid(), signal.SIGKILL)
        journal.write("hook ended")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--concurrency", type=int, default=100)
    parser.add_argument("--also", action="append", default=[], help="another name for `work`")
    parser.add_argument("--tick", type=float, help="schedule a job named `tick` this often")
    arguments = parser.parse_args()
    app = Queuety()
    for name in ("work", "tick", *arguments.also):
        app.register(name, Work)
    if arguments.tick:
        app.schedule("tick", every=arguments.tick)
    serve(app, journal, concurrency=arguments.concurrency)


if __name__ == "__main__":
    main()
