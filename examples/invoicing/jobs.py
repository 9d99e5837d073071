"""The queue and its job. A worker apart from the web server: `work --app invoicing.jobs:app`."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from queuety_async import Job, Queuety, current_job

from .models import Invoice, Sessions, open_database


@dataclass
class Resources:
    sessions: Sessions
    send: Callable[[Invoice], Awaitable[None]]


async def print_invoice(invoice: Invoice) -> None:
    """Stands in for a mail provider."""
    print(f"invoice {invoice.id} goes to {invoice.to!r}", flush=True)


@asynccontextmanager
async def resources() -> AsyncIterator[Resources]:
    async with open_database(os.environ["QUEUETY_DATABASE_URL"]) as sessions:
        yield Resources(sessions, print_invoice)


app = Queuety(resources=resources)


@dataclass
class SendInvoice(Job[None]):
    tenant: str
    invoice_id: int

    tries = 5
    backoff = [10, 60, 300]
    concurrency_limit = 2

    @property
    def concurrency_group(self) -> str:
        return f"tenant:{self.tenant}"

    @property
    def rate_limit(self) -> tuple[int, float, str]:
        return 20, 60, f"mail:{self.tenant}"

    async def handle(self) -> None:
        job = current_job()
        state: Resources = job.state
        async with state.sessions() as session:
            invoice = await session.get_one(Invoice, self.invoice_id)
        await state.send(invoice)
        # Short, and after the slow call: the mark and the job's completion commit together.
        async with state.sessions() as session, job.transaction(session):
            session.add(invoice)
            invoice.sent = True
