"""The other process in `latency-remote`: enqueues one job for each line on its standard input."""

import asyncio
import json
import sys

from benchmarks.systems import SYSTEMS
from benchmarks.workloads import dispatch_when_idle


async def produce(system: str, url: str) -> None:
    adapter = SYSTEMS[system].adapter(url)
    sent_at: list[float] = []
    async with adapter.connect():
        print("ready", flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            sent_at.append(await dispatch_when_idle(adapter, len(sent_at)))
    # Reporting each time as it came would wake the worker's process while it is being timed.
    print(json.dumps(sent_at))


if __name__ == "__main__":
    asyncio.run(produce(*sys.argv[1:]))
