"""What a workflow needs of the worker that runs it, and what it tells that worker."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from queuety_async.definitions.control import Bury
from queuety_async.definitions.results import Results
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import StepRequest


class StepHost(Protocol):
    """It serves one attempt. An exception from either of its calls is to end that attempt."""

    async def take(
        self, step: Step, call: Callable[[], Awaitable[object]], results: Results
    ) -> None:
        """Try a step once, and fill in its result, or its failure if that was its last try."""

    async def record(self, step: Step, budget: int | None) -> None: ...

    def compensate(self) -> None:
        """Note that the workflow knows of its graceful cancel, and needs no interruption."""


class Suspension(BaseException):
    """Carries a workflow's next step out through the job's middleware."""

    def __init__(self, request: StepRequest) -> None:
        self.request = request


class Interrupted(BaseException):
    """The workflow is given back between two steps, to be replayed from what is recorded."""


class Compensated(BaseException):
    """The workflow has come to its end after a graceful cancel."""


class StepFailure(Bury):
    """A step's error was not handled. Another attempt would only replay it."""

    def __init__(self, error: BaseException, step: int | None) -> None:
        super().__init__(str(error))
        self.error = error
        self.step = step
