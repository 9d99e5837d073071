"""The HTTP side. An invoice and the job that sends it are stored in one transaction."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Annotated

from fastapi import Depends, FastAPI, HTTPException, Path, Request
from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import AsyncSession

from .jobs import SendInvoice, app
from .models import Invoice, open_database


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[None]:
    async with open_database(os.environ["QUEUETY_DATABASE_URL"]) as sessions, app.lifespan()(api):
        api.state.sessions = sessions
        yield


async def open_session(request: Request) -> AsyncIterator[AsyncSession]:
    async with request.app.state.sessions() as session:
        yield session


api = FastAPI(lifespan=lifespan)
Session = Annotated[AsyncSession, Depends(open_session)]
Tenant = Annotated[str, Path(pattern="^[a-z0-9-]{1,40}$")]


class NewInvoice(BaseModel):
    to: str = Field(pattern=r"^[!-~]{1,64}@[\w.-]{1,190}$")
    total: Decimal = Field(gt=0, le=1_000_000, decimal_places=2)


@api.post("/tenants/{tenant}/invoices", status_code=202)
async def create(tenant: Tenant, new: NewInvoice, session: Session) -> dict[str, int]:
    invoice = Invoice(tenant=tenant, to=new.to, cents=int(new.total * 100))
    session.add(invoice)
    await session.flush()
    await SendInvoice.dispatch(tenant, invoice.id).with_meta(tenant=tenant).using(session)
    await session.commit()
    return {"id": invoice.id}


@api.get("/tenants/{tenant}/invoices/{number}")
async def show(
    tenant: Tenant, number: Annotated[int, Path(gt=0, lt=2**31)], session: Session
) -> dict[str, bool]:
    invoice = await session.get(Invoice, number)
    if invoice is None or invoice.tenant != tenant:
        raise HTTPException(404)
    return {"sent": invoice.sent}
