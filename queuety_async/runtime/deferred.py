"""A call that is made when awaited, or by `blocking()` from sync code."""

import asyncio
import warnings
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any

from queuety_async.errors import InvalidState
from queuety_async.runtime.context import current_runtime
from queuety_async.runtime.database import Database
from queuety_async.runtime.runtime import Runtime, check_may_block


class Deferred[T](Coroutine[Any, Any, T]):
    """Await it, hand it to `asyncio.gather` or `create_task`, or call `blocking()`.

    It runs once: awaiting it again gives the same answer.
    """

    runtime: Runtime | None = None
    _used = False
    _begun = False
    _answer: tuple[T] | BaseException | None = None
    _answered: asyncio.Event | None = None
    _driver: Coroutine[Any, Any, T] | None = None

    @abstractmethod
    def _perform(self) -> Awaitable[T]: ...

    def blocking(self) -> T:
        """In place of `await`, for sync code: in a thread of an async app, or in `with app:`."""
        self._used = True
        return (self.runtime or current_runtime()).blocking(self._once)

    def __await__(self) -> Generator[Any, None, T]:
        return self._once().__await__()

    # These three make it a coroutine, which is all that `create_task` accepts.
    def send(self, value: Any, /) -> Any:
        if self._driver is None:
            self._driver = self._once()
        return self._driver.send(value)

    def throw(self, *error: Any) -> Any:
        self._used = True
        if self._driver is None:
            self._driver = self._once()
        return self._driver.throw(*error)

    def close(self) -> None:
        self._used = True
        if self._driver is not None:
            self._driver.close()

    def __del__(self) -> None:
        if not self._used:
            warnings.warn(f"{self!r} was never awaited", RuntimeWarning, stacklevel=2)

    async def _once(self) -> T:
        if self._begun:
            return await self._same_answer()
        self._used = self._begun = True
        try:
            answer = await self._perform()
            self._answer = (answer,)
            return answer
        except Exception as error:
            self._answer = error
            raise
        finally:
            if self._answer is None:
                self._answer = InvalidState(f"{self!r} was cancelled; it may have been stored")
            if self._answered is not None:
                self._answered.set()

    async def _same_answer(self) -> T:
        if self._answer is None:
            self._answered = self._answered or asyncio.Event()
            await self._answered.wait()
        if isinstance(self._answer, tuple):
            return self._answer[0]
        assert self._answer is not None
        raise self._answer


class Call[T](Deferred[T]):
    """Some work on an app's database."""

    runtime: Runtime

    def __init__(self, runtime: Runtime, work: Callable[[Database], Awaitable[T]]) -> None:
        self.runtime = runtime
        self._work = work

    def __repr__(self) -> str:
        return f"{getattr(self._work, '__qualname__', 'a call').partition('.<')[0]}()"

    def _perform(self) -> Awaitable[T]:
        return self.runtime.call(self._work)


class OnAnyLoop[T](Deferred[T]):
    """Work that opens the app for itself, so `blocking()` can give it a loop of its own."""

    def __init__(self, work: Callable[[], Awaitable[T]]) -> None:
        self._work = work

    def __repr__(self) -> str:
        return f"{self._work.__qualname__.partition('.<')[0]}()"

    def blocking(self) -> T:
        self._used = True
        check_may_block()
        return asyncio.run(self._once())

    def _perform(self) -> Awaitable[T]:
        return self._work()


class Nothing(Deferred[None]):
    """Stands in for a call that has nothing to do."""

    _used = True

    def blocking(self) -> None:
        return None

    async def _perform(self) -> None:
        return None
