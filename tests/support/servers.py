"""A web application in a process of its own, on loopback."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import httpx

from tests.support.queues import PATIENCE, eventually


@asynccontextmanager
async def serving(*arguments, cwd, env):
    """Run Python with these arguments and then a port. Yield the process and a client for it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *map(str, arguments), str(port)]
    client = httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False, verify=False
    )

    async def answers():
        assert process.poll() is None, "the server ended before it answered"
        try:
            return await client.get("/")
        except httpx.ConnectError:
            await asyncio.sleep(0.05)

    with subprocess.Popen(command, cwd=cwd, env=os.environ | env, process_group=0) as process:
        try:
            async with client:
                await eventually(answers, 2 * PATIENCE)
                yield process, client
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


async def terminate(process):
    """Send SIGTERM and give the exit status."""
    process.terminate()
    return await asyncio.to_thread(process.wait, PATIENCE)
