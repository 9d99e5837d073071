"""Who is waiting at the gates under review, and when each gate must be reviewed again."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Self

from queuety_async.limits.decide import Applicant, may_keep, places_kept
from queuety_async.limits.demands import Demand, is_limit, only_holds_back
from queuety_async.storage.jobs import Head, JobState, Stage
from queuety_async.storage.records import Gate, Pause, among
from queuety_async.transitions.unit import UnitOfWork

Waiter = Head | JobState

# A promoted job that nobody takes for this long is in an unserved or busy queue. From then on,
# and at once if its queue is paused, it keeps no room from the jobs of other queues.
PROMOTION_LAPSE = 2.0
#: The most jobs that one review promotes from one line.
MAX_DEPTH = 200


class Lines:
    def __init__(self, unit: UnitOfWork, gates: dict[str, Gate]) -> None:
        #: The jobs at the front of each line that are entitled to its room.
        self.waiters: list[Waiter] = []
        #: The jobs that wait elsewhere, and keep their places at these gates.
        self.keepers: list[Applicant] = []
        self._unit = unit
        self._gates = gates
        self._occupied: set[str | None] = set()
        self._paused: set[str] = set()
        self._fair: set[str | None] = set()  # the gates whose lines have fair keys
        self._places: defaultdict[int, list[str]] = defaultdict(list)

    @classmethod
    async def read(cls, unit: UnitOfWork, gates: dict[str, Gate]) -> Self:
        lines = cls(unit, gates)
        heads, keepers = await lines._heads(), await lines._keepers()
        queues = {job.queue for job in heads} | {unit.jobs[id].queue for id in unit.applicants}
        if keepers or (heads and len(queues) > 1):  # a queue on its own is in nobody's way
            lines._paused = {pause.queue for pause in await unit.tx.find(Pause)}
        lapsed = set()
        for gate in gates.values():
            gate.has_lapsed = 0
        for job in heads:
            if lines._has_lapsed(job):
                lapsed.add((job.gate, job.queue))  # and so have all that are behind it
                gates[job.gate or ""].has_lapsed = 1
            if (job.gate, job.queue) not in lapsed:
                lines.waiters.append(job)
        lines._choose_keepers(keepers)
        return lines

    def places_of(self, job_id: int) -> list[str]:
        """Return the gates at which an applicant keeps its place, if another refuses it."""
        return self._places.get(job_id, [])

    def join(self, job: JobState, applicant: Applicant) -> None:
        """Add a job that has just been parked."""
        self.waiters.append(job)
        self._occupied.add(job.gate)
        for kept in places_kept(applicant, job.gate or ""):
            gate = self._gates[kept.gate]
            gate.kept_for, gate.kept_need = job.id, kept.need

    def plan_reviews(self, promoted: Iterable[Waiter]) -> bool:
        """A job's end brings a review by itself, but an expiry or a lapse needs a timer.

        Return whether any gate now has one.
        """
        by_gate = defaultdict(list)
        for job in self.waiters:
            by_gate[job.gate].append(job)
        for name, gate in self._gates.items():
            gate.has_line = int(name in self._occupied or gate.kept_for is not None)
            if name not in self._occupied:
                gate.parked = min(gate.parked, 0)  # in case rows were deleted by hand
            gate.review_at = self._next_review(gate, by_gate[name])
        for name in {job.gate or "" for job in promoted if job.gate in self._fair}:
            # Keys were read in equal shares. If some had fewer jobs, others may have more that fit.
            if len(jobs := by_gate[name]) < MAX_DEPTH and all(j.stage == Stage.READY for j in jobs):
                self._gates[name].review_at = self._unit.now
        return any(gate.review_at is not None for gate in self._gates.values())

    def _next_review(self, gate: Gate, jobs: list[Waiter]) -> float | None:
        if not (held := {job.queue for job in jobs if job.stage == Stage.PARKED}):
            return None
        now = self._unit.now
        times = [self._lapses_at(j) for j in jobs if j.stage == Stage.READY and held - {j.queue}]
        if gate.frees_at is not None:
            times.append(gate.frees_at)
        if gate.kept_for is not None:
            times.append(now + PROMOTION_LAPSE)  # nothing tells this gate if that job is cancelled
        return max(min(times), now) if times else None

    async def _heads(self) -> list[Waiter]:
        """Read as many of each line as could fit, and one more, which may be keeping room."""
        unit, depths = self._unit, {}
        for name, gate in self._gates.items():
            is_known = gate.capacity or gate.override is not None
            counts_starts = is_known and not only_holds_back(name)
            room = max(gate.limit(gate.capacity) - gate.used, 0) if counts_starts else MAX_DEPTH
            if gate.override is not None and gate.override < gate.capacity and room:
                room = MAX_DEPTH  # the first in line may be too heavy for it
            depths[name] = min(room, MAX_DEPTH) + 1 + unit.left_line[name]
        stored = await unit.tx.heads(depths)
        self._fair = {head.gate for head in stored if head.fair_key is not None}
        if fair := [gate for name, gate in self._gates.items() if name in self._fair]:
            stored = [head for head in stored if head.gate not in self._fair]
            stored += await unit.tx.heads_in_turns(fair, depths)
        jobs = [job for head in stored if (job := unit.jobs.get(head.id, head)).gate == head.gate]
        jobs += unit.snoozed
        self._occupied.update(job.gate for job in jobs)
        return self._entitled_to_room(jobs) if fair else jobs

    def _entitled_to_room(self, jobs: list[Waiter]) -> list[Waiter]:
        """In a fair line, one that its dispatch left ready has had no turn, and keeps no room."""
        fair = [job for job in jobs if job.gate in self._fair]
        promoted = [j for j in fair if j.stage == Stage.READY and (j.promoted_at or 0) > j.due_at]
        counts = Counter((job.gate, job.queue) for job in promoted)
        parked = [
            j for j in fair if j.stage == Stage.PARKED and counts[j.gate, j.queue] < MAX_DEPTH
        ]
        return [*(job for job in jobs if job.gate not in self._fair), *promoted, *parked]

    async def _keepers(self) -> dict[int, JobState]:
        unit = self._unit
        ids = {gate.kept_for for gate in self._gates.values() if gate.kept_for is not None}
        stored = await unit.tx.find(JobState, among("id", ids)) if ids else []
        return {job.id: unit.jobs.get(job.id, job) for job in stored}

    def _choose_keepers(self, keepers: dict[int, JobState]) -> None:
        """Each gate keeps a place for one job at most: the oldest of those that are entitled."""
        unit = self._unit
        oldest = {gate: id for id, gate in sorted(unit.came_from.items(), reverse=True)}
        for name, gate in self._gates.items():
            job, rival = keepers.get(gate.kept_for or 0), oldest.get(name)
            if job is not None and job.id in unit.applicants:
                rival = min(job.id, rival or job.id)
            elif (
                job is not None and self._still_keeps(job, name) and job.id < (rival or job.id + 1)
            ):
                need = Demand.remembered(name, gate.kept_need)
                self.keepers.append(Applicant(job.id, job.priority, [need], is_absent=True))
                continue
            gate.kept_for = gate.kept_need = None
            if rival is not None:
                self._places[rival].append(name)

    def _still_keeps(self, job: JobState, gate: str) -> bool:
        waits = job.gate is not None and is_limit(job.gate) and may_keep(gate, job.gate)
        return waits and job.queue not in self._paused and not self._has_lapsed(job)

    def _has_lapsed(self, job: Waiter) -> bool:
        return _is_unclaimed(job) and self._lapses_at(job) <= self._unit.now

    def _lapses_at(self, job: Waiter) -> float:
        if job.queue in self._paused and _is_unclaimed(job):
            return 0
        return (job.promoted_at or 0) + PROMOTION_LAPSE


def _is_unclaimed(job: Waiter) -> bool:
    return job.worker_id is None and job.stage == Stage.READY
