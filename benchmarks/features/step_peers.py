"""Workflows of no-op steps in DBOS and Absurd. Each function gives steps a second."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from benchmarks.features.kit import is_postgres, sql

AT_A_TIME = 100

type Measure = Callable[[int, int], Awaitable[float]]  # given the workflows, and the steps of each


async def nothing() -> int:
    return 1


async def dbos(url: str) -> Measure:
    """Its workflows are called directly, which is quicker than through its queues."""
    from dbos import DBOS

    own = url if is_postgres(url) else f"{url}.dbos"
    DBOS(config={"name": "bench", "system_database_url": own, "log_level": "ERROR"})
    step = DBOS.step()(nothing)

    @DBOS.workflow()
    async def sequence(steps: int) -> None:
        for _ in range(steps):
            await step()

    DBOS.launch()

    async def measure(workflows: int, steps: int) -> float:
        async def run_some() -> None:
            for _ in remaining:
                await sequence(steps)

        remaining, began = iter(range(workflows)), time.monotonic()
        await asyncio.gather(*(run_some() for _ in range(AT_A_TIME)))
        return workflows * steps / (time.monotonic() - began)

    return measure


async def absurd(url: str) -> Measure:
    """A client has one connection, so four of them share the work."""
    from absurd_sdk import AsyncAbsurd

    command = [Path(sys.executable).with_name("absurdctl"), "init", "--database", url]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)

    async def sequence(steps: int, context: object) -> None:
        for number in range(steps):
            await context.step(f"step {number}", nothing)

    clients = [AsyncAbsurd(url) for _ in range(4)]
    for client in clients:
        client.register_task(name="sequence")(sequence)
    await clients[0].create_queue()

    async def measure(workflows: int, steps: int) -> float:
        for _ in range(workflows):
            await clients[0].spawn("sequence", steps)
        began, share = time.monotonic(), AT_A_TIME // len(clients)
        await asyncio.gather(*(_work_off(client, share) for client in clients))
        took = time.monotonic() - began
        assert not await sql(
            url, "select count(*) from absurd.t_default where state <> 'completed'"
        )
        return workflows * steps / took

    return measure


async def _work_off(client: object, share: int) -> None:
    """Its worker's loop, but for the wait when there is no more to do."""
    while tasks := await client.claim_tasks(batch_size=share):
        await asyncio.gather(*(client._execute_task(task, 120) for task in tasks))
