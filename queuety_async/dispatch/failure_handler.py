"""What a chain calls when it fails."""

from typing import TYPE_CHECKING, Any

from queuety_async.definitions.catalog import FAILURE_HANDLERS


class FailureHandler:
    """What a chain's `catch` calls when one of its links is buried.

    Define `handle(self)`, `handle(self, job)` or `handle(self, job, exception)`, where `job` is
    the link's `JobRecord`.
    """

    if TYPE_CHECKING:

        def handle(self, *args: Any, **kwargs: Any) -> object: ...

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if hasattr(cls, "handle"):
            FAILURE_HANDLERS.add(cls)
