"""Fairness at gates: in a line that has fair keys, jobs are served by turns and not by age."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from queuety_async.limits.decide import Applicant
from queuety_async.limits.turns import in_turns
from queuety_async.storage.jobs import Stage
from queuety_async.storage.records import Gate
from queuety_async.transitions.lines import Waiter
from queuety_async.transitions.unit import UnitOfWork

_read_last_keys = msgspec.json.Decoder(dict[int, str]).decode


class Rounds:
    """One for each gate and priority. A job that was promoted has had its turn, and is in none."""

    def __init__(self, unit: UnitOfWork, gates: dict[str, Gate], waiters: Sequence[Waiter]) -> None:
        self._gates = gates
        self._rounds: list[tuple[str, int, list[tuple[int, str]]]] = []
        newcomers = [unit.jobs[job_id] for job_id in unit.applicants.keys() - unit.came_from.keys()]
        if not any(job.fair_key for job in (*waiters, *newcomers)):
            return
        parked = [(job.gate or "", job) for job in waiters if job.stage == Stage.PARKED]
        new = [(demand.gate, job) for job in newcomers for demand in unit.applicants[job.id][0]]
        lines = defaultdict(list)
        for gate, job in (*parked, *new):
            lines[gate, job.priority].append((job.id, job.fair_key or ""))
        for (gate, priority), jobs in lines.items():
            if any(key for _, key in jobs):
                last_key = _read_last_keys(gates[gate].last_keys or "{}").get(priority, "")
                self._rounds.append((gate, priority, in_turns(jobs, last_key)))

    def give_turns(self, applicants: Iterable[Applicant]) -> None:
        """A job that is in several rounds goes by the first, which has parked jobs if any has."""
        if self._rounds:
            rounds = (jobs for _, _, jobs in reversed(self._rounds))
            turns = {job[0]: turn for jobs in rounds for turn, job in enumerate(jobs, 1)}
            for applicant in applicants:
                applicant.turn = turns.get(applicant.id, 0)

    def move_on(self, refusals: Mapping[int, object]) -> None:
        for name, priority, jobs in self._rounds:
            if served := [key for job_id, key in jobs if refusals[job_id] is None]:
                gate = self._gates[name]
                last_keys = _read_last_keys(gate.last_keys or "{}") | {priority: served[-1]}
                gate.last_keys = msgspec.json.encode(last_keys).decode()
