"""Which handlers' jobs a claim may start at once, because their code declares no limit."""

from collections.abc import Iterable


class PlainHandlers:
    """Limits that come from `middleware()` or a property are known only for each job.

    Such a handler becomes plain if its first job has no limit. If a later job has one, that job is
    released before it runs, and the handler stops being plain.
    """

    def __init__(self) -> None:
        self.names: list[str] = []
        self._undecided: set[str] = set()

    def reset(self, plain: Iterable[str], undecided: Iterable[str]) -> None:
        self.names, self._undecided = list(plain), set(undecided)

    def learn(self, handler: str, *, has_limits: bool) -> None:
        if handler in self._undecided:
            self._undecided.remove(handler)
            if not has_limits:
                self.names = [*self.names, handler]

    def exclude(self, handler: str) -> None:
        self.names = [name for name in self.names if name != handler]
