"""An attempt's output: buffered, and stored a batch at a time in commits that jobs share."""

import asyncio
from collections import deque
from contextvars import Context
from functools import partial

from msgspec.structs import replace

from queuety_async.errors import InvalidJob
from queuety_async.runtime import Database
from queuety_async.transitions.output import Emitted, size_and_ancestors, store_output
from queuety_async.transitions.unit import new_id
from queuety_async.worker.service import log, outwaiting_outages

_BATCH_BYTES = 256 * 1024


class OutputBuffer:
    """Use it on one event loop."""

    def __init__(self, database: Database, job_id: int, claim: tuple[int, int], limit: int) -> None:
        self._database = database
        self._limit = limit
        self._batch = Emitted(job_id, claim, (), new_id(), 0, 0, 0, ())
        self._size: int | None = None
        self._opening = asyncio.Lock()
        self._values: deque[str] = deque()
        self._writing: asyncio.Task[None] | None = None

    async def add(self, value: bytes, attempt: int, step: int) -> None:
        async with self._opening:  # it is fair, so values that come meanwhile keep their order
            if self._size is None:
                read = partial(size_and_ancestors, job_id=self._batch.job_id)
                found = await outwaiting_outages(lambda: self._database.storage.read(read))
                self._size, self._batch.ancestors = found
        if self._size + len(value) + 1 > self._limit:
            raise InvalidJob(
                f"a job's output may have {self._limit:,} bytes over all its attempts, which is "
                f"max_payload_bytes; it has {self._size:,}, and this value {len(value):,} more"
            )
        self._size += len(value) + 1
        self._values.append(value.decode())
        self._batch.attempt, self._batch.step = attempt, step
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write(), context=Context())
        await asyncio.sleep(
            0
        )  # or a handler that awaits nothing else would be seen only at its end

    async def flush(self) -> None:
        if self._writing is not None and not self._writing.done():
            await asyncio.wait([self._writing])

    def abandon(self) -> None:
        if self._writing is not None:
            self._writing.cancel()

    async def _write(self) -> None:
        while self._values:
            values, size = [], 0
            while self._values and size < _BATCH_BYTES:
                values.append(self._values.popleft())
                size += len(values[-1])
            self._batch.number += 1
            batch = replace(self._batch, values=values)
            try:
                await outwaiting_outages(partial(self._database.submit, store_output, batch))
            except Exception:
                log.exception("some output of job %d could not be stored", batch.job_id)
