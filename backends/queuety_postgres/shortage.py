"""Sharing out the connections that a process has, while the server will give it no more."""

import time
from collections.abc import Callable

_LASTS = 5.0
_SEVERE_AFTER = 0.3


class Shortage:
    """One for all of an app's pools, on whichever threads they are."""

    def __init__(self) -> None:
        #: Each is called, from any thread, to close the connections that its owner can spare.
        self.sharers: set[Callable[[], None]] = set()
        self._ends = self._severe_until = 0.0

    @property
    def is_on(self) -> bool:
        """While it is, a pool with an open connection waits for that one."""
        return time.monotonic() < self._ends

    @property
    def is_severe(self) -> bool:
        """While it is, there is not even one for each pool, so idle ones are all given up."""
        return time.monotonic() < self._severe_until

    def note_refusal(self, starved_for: float = 0) -> None:
        """`starved_for` is how long the refused pool has been without any connection."""
        self._ends = (now := time.monotonic()) + _LASTS
        if starved_for >= _SEVERE_AFTER:
            self._severe_until = now + _SEVERE_AFTER
        for give_up_spares in tuple(self.sharers):
            give_up_spares()
