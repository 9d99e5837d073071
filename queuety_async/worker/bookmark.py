"""Where a worker's last claim stopped, so that the next need not read the dead rows before it."""

from collections.abc import Mapping, Sequence

from queuety_async.storage.jobs import Claim, ClaimedJob

#: A queue, a priority, and the last id of each fair key, where "" stands for no key.
type Place = tuple[str, int, Mapping[str, int]]

# An older job that another process makes ready is passed over until the bookmark expires.
SHORTEST_LIFE, LONGEST_LIFE = 0.1, 2.0
# Under an old snapshot, a claim with no bookmark reads every job that has ended since. So the
# bookmark lasts this many times as long as that claim took.
_LIFE_FACTOR = 10


class Bookmark:
    def __init__(self) -> None:
        self._place: Place | None = None
        self._expires_at = 0.0
        # For each claim under way, by token: the least id that has become ready since it began.
        self._made_ready: dict[int, int | None] = {}

    def begin_claim(self, claim: Claim, now: float) -> None:
        """Tell a claim where to start, unless it is time to read from the beginning."""
        claim.bookmark = self._place if now < self._expires_at else None
        if claim.bookmark is None:
            self._expires_at = now + SHORTEST_LIFE
        self._made_ready[claim.token] = None

    def end_claim(self, claim: Claim, jobs: Sequence[ClaimedJob], began: float, now: float) -> None:
        """Move past these jobs. Give none if the claim failed, or left no ready job behind it."""
        made_ready = self._made_ready.pop(claim.token)
        self._place = _place_after(jobs) if jobs else None
        if made_ready is not None:
            self._move_before(made_ready)
        if claim.bookmark is None:
            life = min(_LIFE_FACTOR * (now - began), LONGEST_LIFE)
            self._expires_at = max(self._expires_at, began + life)

    def rewind(self, job_id: int) -> None:
        """Let the next claim find this job, and any that is newer."""
        self._move_before(job_id)
        for token, least in self._made_ready.items():
            self._made_ready[token] = job_id if least is None else min(least, job_id)

    def _move_before(self, job_id: int) -> None:
        if self._place is not None:
            queue, priority, ids = self._place
            self._place = queue, priority, {key: min(id, job_id - 1) for key, id in ids.items()}


def _place_after(jobs: Sequence[ClaimedJob]) -> Place:
    queue, priority = jobs[-1].queue, jobs[-1].priority
    if jobs[-1].fair_key is None:
        return queue, priority, {"": jobs[-1].id}
    ids = {j.fair_key or "": j.id for j in jobs if j.priority == priority and j.queue == queue}
    return queue, priority, ids
