"""The order in which a unit of work locks rows. It is what rules out deadlock."""

from enum import IntEnum

from queuety_async.storage.records import IfLocked


class Rank(IntEnum):
    """Each rank is locked by one statement, in the order of ids or names."""

    OWN_JOBS = 1  # those that the reporting worker holds
    WORKFLOWS = 2
    OTHER_JOBS = 3  # dependants and waiting workflows, or the job that an operator names
    GATES = 4  # an exchange also locks its jobs first, and its gates last
    # Order keys come after all of these, and are locked by `pass_turns`.


class LockOrder:
    def __init__(self) -> None:
        self._reached = 0

    def next(self, rank: Rank) -> IfLocked:
        """Out of order, do not wait: the unit of work fails, and is run again."""
        in_order = rank > self._reached
        self._reached = max(self._reached, rank)
        return IfLocked.WAIT if in_order else IfLocked.FAIL
