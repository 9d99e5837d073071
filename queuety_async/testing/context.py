"""Entering and leaving `app.testing()`, by `with` or by `async with`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, nullcontext
from dataclasses import replace
from functools import partial

from queuety_async.errors import InvalidState
from queuety_async.runtime import Runtime
from queuety_async.runtime.deferred import Call
from queuety_async.runtime.portal import Portal
from queuety_async.schedules.schedule import register
from queuety_async.storage.backends import storage_for
from queuety_async.testing.queue import TestQueue
from queuety_async.testing.recording import RecordingStorage


class Testing:
    __test__ = False

    #: What a framework has entered, in its thread, for as long as the block is.
    also: Callable[[], AbstractContextManager[object]] = nullcontext

    def __init__(self, runtime: Runtime, state: object) -> None:
        self._runtime = runtime
        self._state = state
        self._register = partial(register, schedules=runtime.schedules)

    def __enter__(self) -> TestQueue:
        with ExitStack() as exits:
            queue = self._stand_in(exits)
            exits.enter_context(self.also())
            Call(self._runtime, lambda database: database.write(self._register)).blocking()
            self._exits = exits.pop_all()
        return queue

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    async def __aenter__(self) -> TestQueue:
        async with AsyncExitStack() as exits:
            queue = self._stand_in(exits.enter_context(ExitStack()))
            if (framework := self._runtime.framework) is not None:
                await framework.in_thread(lambda: exits.enter_context(self.also()))
            database = await exits.enter_async_context(self._runtime.opened())
            await database.write(self._register)
            self._async_exits = exits.pop_all()
        return queue

    async def __aexit__(self, *exception: object) -> None:
        await self._async_exits.aclose()

    def _stand_in(self, exits: ExitStack) -> TestQueue:
        runtime, queue = self._runtime, TestQueue(self._runtime)
        if runtime.make_storage is not storage_for:
            raise InvalidState("this app is already inside app.testing()")
        runtime.portal.close_if_unused()
        runtime.follow_framework()
        stand_ins = {
            "settings": replace(
                runtime.settings, database_url="sqlite:///:memory:", auto_migrate=True
            ),
            "make_storage": lambda given: RecordingStorage(storage_for(given), queue._recording),
            "databases": {},
            "resources": lambda: nullcontext(runtime.inline_state),
            "inline_state": self._state,
            "embeds_workers": False,
            # A child would use the framework's own connection, and miss the test's queue and data.
            "starts_children": runtime.framework is None,
            "is_default": True,
            "portal": Portal(runtime.opened),
        }
        exits.callback(runtime.update_registration)
        for name, stand_in in stand_ins.items():
            exits.callback(setattr, runtime, name, getattr(runtime, name))
            setattr(runtime, name, stand_in)
        # Other threads use the loop that opened the app first. That must not be the test's,
        # which a sync test client blocks while the endpoint that it called dispatches.
        runtime.portal.enter()
        exits.callback(runtime.portal.exit)
        exits.callback(runtime.portal.close_if_unused)
        return queue
