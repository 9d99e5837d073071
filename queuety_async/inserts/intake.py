"""Reads a batch's drafts lazily. Their number and kind decide how the batch is stored."""

from collections.abc import Iterator

from queuety_async.errors import QueuetyError
from queuety_async.inserts.draft import Draft, line_up
from queuety_async.inserts.enqueue import CHUNK_BYTES, CHUNK_JOBS
from queuety_async.storage.jobs import NewJob

_FIRST_PART = 100  # each is twice the last, as storing a job takes longer than making it


class NotOverlappable(QueuetyError):
    """The batch began with plain jobs, but is too large or has others."""


class Intake:
    def __init__(self, drafts: Iterator[Draft]) -> None:
        self._source = drafts
        self._drafts: list[Draft] = []
        self._bytes = 0
        self._all_plain = True
        self._exhausted = False

    def is_long_and_plain(self) -> bool:
        self._draw(_FIRST_PART)
        return self._all_plain and not self._exhausted

    def plain_parts(self) -> Iterator[list[NewJob]]:
        """Yield the jobs in parts, for a backend that stores one while the next is made."""
        given = 0
        while given < len(self._drafts):
            if not self._all_plain or self._is_full():
                raise NotOverlappable
            yield [draft.job for draft in self._drafts[given:]]
            given = len(self._drafts)
            self._draw(2 * given + _FIRST_PART)

    def all_if_few(self) -> list[Draft] | None:
        self._draw(CHUNK_JOBS)
        return self._take() if self._exhausted else None

    def chunks(self) -> Iterator[list[Draft]]:
        while self._drafts:
            yield self._take()
            self._draw(CHUNK_JOBS)

    def _take(self) -> list[Draft]:
        drafts, self._drafts, self._bytes = self._drafts, [], 0
        line_up(drafts)
        return drafts

    def _is_full(self) -> bool:
        return len(self._drafts) >= CHUNK_JOBS or self._bytes > CHUNK_BYTES

    def _draw(self, count: int) -> None:
        if self._is_full():
            return
        drafts = self._drafts
        for draft in self._source:
            drafts.append(draft)
            self._bytes += len(draft.job.payload)
            if draft.demand or not draft.is_independent:
                self._all_plain = False
            if len(drafts) >= count or self._bytes > CHUNK_BYTES:
                return
        self._exhausted = True
