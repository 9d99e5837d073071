"""Dispatching jobs that share a handler and its options."""

import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TextIO

import click

from queuety_async import InvalidJob, PendingJob, Queuety
from queuety_cli.payloads import BadJson, PayloadFile
from queuety_cli.progress import progress_bar
from queuety_cli.text import inert


@dataclass(frozen=True)
class Sender:
    """The options of `dispatch`. None leaves one to the handler."""

    app: Queuety
    handler: str
    queue: str | None
    priority: str | None
    delay: float | None
    max_attempts: int | None
    meta: dict[str, str]
    fair: str | None
    ordered: str | None
    expires: float | None

    def check_name(self) -> None:
        """Refuse a class's short name. Another unknown name may belong to another app's workers."""
        if self.app.knows(self.handler):
            return
        typed, known = self.handler.strip(), self.app.handlers
        meant = [name for name in known if f".{name}".endswith(f".{typed}")]
        problem = f"the app has no handler {self.handler!r}"
        if meant:
            raise click.UsageError(f"{problem}; did you mean {' or '.join(meant)}?")
        hint = "".join(f" Did you mean {name}?" for name in get_close_matches(typed, known, n=1))
        warning = f"Warning: {problem}, so the job will wait for a worker that has it.{hint}"
        click.echo(inert(warning), err=True)

    async def send(self, payload: dict[str, Any]) -> int:
        """Give the job's id."""
        try:
            async with self.app:
                return await self._job(payload)
        except InvalidJob as error:
            raise click.UsageError(str(error)) from None

    async def save_schedule(
        self, name: str, payload: dict[str, Any], timing: dict[str, Any]
    ) -> None:
        """`timing` has the arguments of `save_schedule` that follow the job."""
        try:
            async with self.app:
                await self.app.save_schedule(name, self._job(payload), **timing)
        except InvalidJob as error:
            raise click.UsageError(str(error)) from None

    async def send_file(self, file: TextIO) -> list[int]:
        """Return the jobs' ids. A file of JSON Lines is never in memory as a whole."""
        payloads = PayloadFile(file)

        def jobs() -> Generator[PendingJob]:
            for payload in payloads:
                yield self._job(payload)

        async with self.app:
            bar = progress_bar("Dispatching", payloads.size, lambda: payloads.characters)
            try:
                with bar, closing(jobs()) as batch:
                    return await self.app.batch(batch)
            except BadJson as error:
                fault = f"{payloads.place} {error}"
            except InvalidJob as error:
                # A batch checks each item before it takes the next, so the last one is at fault.
                fault = re.sub(r"^item \d+", payloads.place, str(error))
        raise click.ClickException(f"{file.name}, {fault}; nothing was dispatched")

    def _job(self, payload: dict[str, Any]) -> PendingJob:
        job = self.app.dispatch(self.handler, payload)
        try:
            if self.queue is not None:
                job.on_queue(self.queue)
            if self.priority is not None:
                job.with_priority(self.priority)
            if self.delay is not None:
                job.delay(self.delay)
            if self.max_attempts is not None:
                job.max_attempts(self.max_attempts)
            if self.fair is not None:
                job.fair(self.fair)
            if self.ordered is not None:
                job.ordered(self.ordered)
            if self.expires is not None:
                job.expires(self.expires)
            if self.meta:
                job.with_meta(**self.meta)
        except InvalidJob as error:  # of an option, so not the fault of any line
            raise click.UsageError(str(error)) from None
        return job
