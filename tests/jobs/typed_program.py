"""A user's program, for type checkers. Each line with an ignore is a mistake that they must see."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, assert_type

from queuety_async import (
    CallNext,
    Handler,
    Job,
    JobRecord,
    Middleware,
    Priority,
    Queuety,
    RunningJob,
    Signal,
    Sleep,
    Workflow,
    current_job,
)


class Timing(Middleware):
    async def handle(self, job: RunningJob, call_next: CallNext) -> None:
        await call_next(job)


@asynccontextmanager
async def resources() -> AsyncIterator[str]:
    yield "a client"


app = Queuety(resources=resources, middleware=[Timing()], stale_timeout=timedelta(minutes=1))


@dataclass
class SendEmail(Job):
    to: str
    subject: str = ""

    tries = 5
    backoff = [10, 30]
    queue: ClassVar[str] = "mail"

    @property
    def concurrency_group(self) -> str:
        return self.to

    async def handle(self) -> None:
        await current_job().progress(1, 2)

    async def failed(self, exception: BaseException) -> None: ...

    def middleware(self) -> list[Middleware]:
        return [Timing()]


class Count(Job[int]):
    def __init__(self, text: str) -> None:
        self.text = text

    def handle(self) -> int:
        return len(self.text)


class Resize(Handler):
    async def handle(self, payload: dict[str, int]) -> None: ...

    def config(self) -> dict[str, Any]:
        return {"queue": "media"}


@app.handler("ping", queue="net")
async def ping(payload: dict[str, str]) -> str:
    return payload["host"]


@dataclass
class Ask(Job):
    question: str

    async def handle(self) -> str:
        return self.question


async def search(words: str, limit: int = 5) -> list[str]:
    return [words] * limit


def weigh(words: str) -> float:
    return len(words) / 2


class Agent(Workflow[None]):
    async def handle(self) -> None:
        assert_type(found := await self.step(search, "a", limit=2), list[str])
        assert_type(await self.step(weigh, "a"), float)
        assert_type(answer := await self.run(Ask.dispatch("q").on_queue("llm")), str)
        assert_type(await self.run(Ask("q")), str)
        assert_type(await self.run(Count("a")), int)
        assert_type(await self.run(app.dispatch(Count("a")).delay(1)), int)
        assert_type(await self.run_all([Ask.dispatch(q).fair("a") for q in found]), list[str])
        assert_type(await self.run_all(Ask(q) for q in found), list[str])
        assert_type(await self.patched("new"), bool)
        assert_type(await self.race(a=Ask("q"), b=Signal("stop"), c=Sleep(1)), tuple[str, Any])

        found.upper()  # type: ignore[attr-defined]
        answer.append("a")  # type: ignore[attr-defined]
        await self.step(search, 7)  # type: ignore[call-overload]
        await self.run(search)  # type: ignore[call-overload]
        await self.race(late=600)  # type: ignore[arg-type]


async def main() -> None:
    job_id = await SendEmail.dispatch("a", subject="Hi").with_priority(Priority.HIGH).delay(5)
    assert_type(job_id, int)
    assert_type(await SendEmail.dispatch_if(True, "a").on_queue("q"), int | None)
    assert_type(Count.dispatch("a").blocking(), int)
    assert_type(await app.dispatch_sync(Count("a")), int)
    assert_type(await app.batch([Count("a"), Count.dispatch("b"), {"handler": "ping"}]), list[int])
    assert_type(await app.get(job_id), JobRecord)
    assert_type(await ping({}), str)
    async for event in app.watch(job_id):
        assert_type(event.number, int)
    async with app.testing() as queue:
        queue.assert_dispatched(SendEmail, to="a")

    await SendEmail.dispatch(7)  # type: ignore[arg-type]
    await SendEmail.dispatch()  # type: ignore[call-arg]
    await SendEmail.dispatch("a", subjet="Hi")  # type: ignore[call-arg]
    await Count.dispatch_unless(False, b"a")  # type: ignore[arg-type]
    await Count.dispatch("a").delay("5m")  # type: ignore[arg-type]
    Queuety(stale_timout=5)  # type: ignore[call-arg]
