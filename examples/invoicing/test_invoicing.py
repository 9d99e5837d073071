"""The service's own tests: a real queue in memory, a moved clock and a fake mail provider."""

from unittest.mock import AsyncMock

import httpx
import pytest

from .api import api
from .jobs import Resources, SendInvoice, app
from .models import open_database


@pytest.fixture
async def queue(tmp_path):
    async with open_database(f"sqlite+aiosqlite:///{tmp_path}/invoicing.db") as sessions:
        api.state.sessions = sessions
        async with app.testing(state=Resources(sessions, send=AsyncMock())) as queue:
            yield queue


@pytest.fixture
async def client(queue):
    transport = httpx.ASGITransport(api)
    async with httpx.AsyncClient(transport=transport, base_url="http://test/tenants") as client:
        yield client


async def create(client, tenant, total="9.50"):
    return await client.post(f"/{tenant}/invoices", json={"to": "a@example.com", "total": total})


async def is_sent(client, tenant, number):
    return (await client.get(f"/{tenant}/invoices/{number}")).json()["sent"]


async def test_a_new_invoice_is_sent_in_the_background(client, queue):
    await create(client, "acme")
    queue.assert_dispatched(SendInvoice, times=1, tenant="acme")
    assert not await is_sent(client, "acme", 1)
    await queue.flush()
    assert await is_sent(client, "acme", 1)


async def test_a_refused_invoice_dispatches_nothing(client, queue):
    assert (await create(client, "acme", total="-1")).status_code == 422
    queue.assert_nothing_dispatched()


async def test_an_outage_of_the_mail_provider_is_retried(client, queue):
    queue.state.send.side_effect = [ConnectionError, None]
    await create(client, "acme")
    with pytest.raises(ConnectionError):
        await queue.flush()
    await queue.advance(10)
    await queue.flush()
    assert await is_sent(client, "acme", 1)


async def test_a_busy_tenant_waits_without_holding_up_another(client, queue):
    for tenant in ["busy"] * 21 + ["quiet"]:
        await create(client, tenant)
    assert await queue.flush() == 21
    assert await is_sent(client, "quiet", 22)
    await queue.advance(60)
    assert await queue.flush() == 1
