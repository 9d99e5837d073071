"""An empty database for each measurement."""

import asyncio
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

import asyncpg

from tests.support.postgres import HOST, ThrowawayPostgres, free_port


class Databases(ExitStack):
    """Starts a Postgres server with stock settings when one is first needed."""

    @contextmanager
    def fresh(self, backend: str) -> Iterator[str]:
        if backend == "sqlite":
            with tempfile.TemporaryDirectory(prefix="queuety-bench-") as folder:
                yield f"sqlite:///{folder}/jobs.db"
            return
        if backend == "redis":
            with _redis_server() as url:
                yield url
            return
        self._ask("CREATE DATABASE bench")
        try:
            yield self._server.url.rpartition("/")[0] + "/bench"
        finally:
            # Dropping also forces a checkpoint, so no system pays for the one before it.
            self._ask("DROP DATABASE bench WITH (FORCE)")

    def postgres_version(self) -> str:
        return str(self._ask("SHOW server_version")).split()[0]

    @cached_property
    def _server(self) -> ThrowawayPostgres:
        return self.enter_context(ThrowawayPostgres())

    def _ask(self, statement: str) -> object:
        async def ask(url: str) -> object:
            connection = await asyncpg.connect(url)
            try:
                return await connection.fetchval(statement)
            finally:
                await connection.close()

        return asyncio.run(ask(self._server.url))


@contextmanager
def _redis_server() -> Iterator[str]:
    port = free_port()
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("Ready to accept connections" in line for line in server.stdout or ()):
                raise RuntimeError("redis-server did not start")
            yield f"redis://{HOST}:{port}"
        finally:
            server.terminate()
