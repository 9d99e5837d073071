"""Which handlers' jobs a claim may start at once, because their code declares no limit."""

from collections.abc import Iterable


class PlainHandlers:
    """A `middleware()` or a property shows its limits only for one job at a time.

    Such a handler counts as plain once a job of it has had none, and until any job has had one.
    That job is given back before it runs, and claimed again as a limited one.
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
