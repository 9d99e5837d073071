"""The soak's verdict, from the journal, the list of faults and plain SQL. It uses no queue code."""

import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tests.soak.rules import COLLECT_SIZE, FAN_OUT, WRITES

# How long before a fault a run may have ended, with its outcome not yet written; and how long
# after one a process may still act on what it knew before.
SLACK = 3
PLANNED_ENDS = ("Planned", "Snooze")


class Row(NamedTuple):
    id: int
    handler: str
    status: str
    parent_id: int | None
    payload: str
    result: str | None
    note: str | None

    @property
    def kind(self):
        return self.handler.rpartition(".")[2]

    @property
    def key(self):
        return json.loads(self.payload)["key"]


@dataclass(slots=True)
class Run:
    pid: int
    turn: int
    began: float
    group: tuple | None
    ended: float = math.inf
    how: str | None = None


async def read_tables(database):
    rows = await database.sql(f"select {', '.join(Row._fields)} from {{history}}")
    writes = await database.sql(f"select job_id from {WRITES}")
    unfinished = await database.sql("select id from {jobs} where handler <> 'tick'")
    return [Row(*row) for row in rows], [id for (id,) in writes], [id for (id,) in unfinished]


class Checker:
    def __init__(self, journal, faults, rows, writes, unfinished):
        self.problems = [f"job {job_id} never finished" for job_id in unfinished]
        self.repeats = Counter()
        self.recoveries = []  # seconds from a SIGKILL to the next run of each job that it hit
        self.rows = {row.id: row for row in rows}
        self.writes = Counter(writes)
        self.runs = defaultdict(list)
        self.events = defaultdict(list)
        self._faults = faults
        for entry in journal:
            self._read(entry)
        self.returned = [job_id for sent in self.events["sent"] for job_id in sent.ids]
        self._check_promises()
        self._check_endings()
        self._check_hooks()
        self._check_transactions()
        self._check_repeats()
        self._check_groups()
        self._check_order()
        self._check_fairness()
        self._check_merged()

    def _read(self, entry):
        if entry.event == "start":
            group = (entry.group, entry.limit) if hasattr(entry, "group") else None
            self.runs[entry.job].append(Run(entry.pid, entry.turn, entry.at, group))
            for field in vars(entry).keys() & {"tick", "line", "shares"}:
                self.events[field].append(entry)
        elif entry.event == "end":
            runs = self.runs[entry.job]
            run = next(run for run in runs if run.pid == entry.pid and run.how is None)
            run.ended, run.how = entry.at, entry.how
        else:
            self.events[entry.event].append(entry)

    def _expect(self, holds, problem):
        if not holds:
            self.problems.append(problem)

    def _check_promises(self):
        for job_id, count in Counter(self.returned).items():
            self._expect(job_id in self.rows, f"job {job_id} was returned, but has no ending")
            self._expect(count == 1, f"the id {job_id} was returned {count} times")
        for sent in self.events["sent"]:
            parents_done = (self._first_success(parent) for parent in getattr(sent, "after", ()))
            due = max(parents_done, default=getattr(sent, "due", 0))
            for job_id in sent.ids:
                early = any(run.began < due for run in self.runs[job_id])
                self._expect(not early, f"job {job_id} started early")
            one_job = not hasattr(sent, "unique") or len(sent.ids) == 1
            self._expect(one_job, f"the jobs {sent.ids} are twins")
        ticks = Counter(tick for tick, _ in {(e.tick, e.job) for e in self.events["tick"]})
        self._expect(max(ticks.values(), default=0) <= 1, "a tick was enqueued twice")

    def _first_success(self, job_id):
        # A handler that has returned has noted its end before the queue could know of it.
        ends = (run.ended for run in self.runs[job_id] if run.how == "returned")
        return min(ends, default=math.inf)

    def _check_endings(self):
        cancelled = {sent.ids[0] for sent in self.events["sent"] if hasattr(sent, "cancels")}
        for row in self.rows.values():
            what = f"job {row.id} ({row.kind}) is {row.status}"
            self._expect('"committed":false' not in row.payload, f"{what}, but was rolled back")
            if row.status == "buried":
                self._expect(self._was_rightly_buried(row), f"{what}: {row.note}")
            elif row.status == "cancelled":
                has_expired = (row.kind, row.note) == ("Perishable", "expired")
                self._expect(has_expired or row.id in cancelled, f"{what}, and nobody cancelled it")
            elif row.kind in ("Keyed", "Urgent", "Survey"):
                self._expect(row.result == str(row.key), f"{what} with the result {row.result}")
            # A transfer is completed by its commit, and a workflow's replays are not noted.
            if row.status == "completed" and row.kind not in ("Transfer", "Survey"):
                self._expect(self._first_success(row.id) < math.inf, f"{what}, but never returned")

    def _was_rightly_buried(self, row):
        if row.kind != "Hopeless" or not row.note:
            return False
        victims = (f"process {fault.pid}," for fault in self._faults)
        return "as planned" in row.note or any(victim in row.note for victim in victims)

    def _check_hooks(self):
        failed = {entry.key for entry in self.events["failed"]}
        for row in self.rows.values():
            if row.status == "buried":
                self._expect(row.key in failed, f"the failed() of job {row.id} never ran")
        chains = sum(hasattr(sent, "chain") for sent in self.events["sent"])
        caught = len({entry.job for entry in self.events["caught"]})
        self._expect(caught >= chains, f"{chains} chains failed, but {caught} were caught")

    def _check_transactions(self):
        children = Counter(row.parent_id for row in self.rows.values())
        transfers = {row.id for row in self.rows.values() if row.kind == "Transfer"}
        for job_id in transfers | self.writes.keys():
            found = (job_id in transfers, self.writes[job_id], children[job_id])
            self._expect(found == (True, 1, 1), f"job {job_id}: (ended, writes, children) {found}")
        for row in self.rows.values():
            if row.kind == "Survey":
                count = children[row.id]
                self._expect(count == FAN_OUT, f"workflow {row.id} has {count} children")

    def _check_repeats(self):
        for job_id, runs in self.runs.items():
            # In the queue's order: a frozen process may start a run after its replacement.
            for run, again in pairwise(sorted(runs, key=lambda run: (run.turn, run.began))):
                if run.how in PLANNED_ENDS and again.turn > run.turn:
                    continue
                if (fault := self._fault_behind(run) or self._freeze_over(run, again)) is None:
                    self.problems.append(f"job {job_id} ran again after {run}, with no fault")
                    continue
                self.repeats[fault.kind] += 1
                if fault.kind == "SIGKILL":
                    self.recoveries.append(again.began - fault.began)

    def _freeze_over(self, run, again):
        """A process that froze with a job in hand may start it after its replacement has."""
        for fault in self._faults:
            is_its_freeze = fault.kind == "SIGSTOP" and fault.pid == again.pid != run.pid
            if is_its_freeze and fault.began <= run.began <= again.began <= fault.ended + SLACK:
                return fault if again.turn == run.turn else None
        return None

    def _fault_behind(self, run):
        """An outage excuses only a run that it made fail, never one that returned."""
        failed = run.how not in (None, "returned", "CancelledError", "Bury", *PLANNED_ENDS)
        written_by = run.ended + SLACK
        for outage in self._faults:  # in their order; none of them lets an outcome be written
            if outage.pid is None and run.ended <= outage.ended and outage.began <= written_by:
                written_by = max(written_by, outage.ended + SLACK)
        causes = [
            fault
            for fault in self._faults
            if (fault.pid == run.pid or (fault.pid is None and failed))
            and run.began - SLACK <= fault.ended
            and fault.began <= (run.ended + SLACK if fault.pid is None else written_by)
        ]
        return min(causes, key=lambda fault: abs(fault.began - run.began), default=None)

    def _check_groups(self):
        """Limits hold among the workers that keep their leases."""
        changes = defaultdict(list)
        for runs in self.runs.values():
            for run in runs:
                if run.group and self._fault_behind(run) is None:
                    changes[run.group] += [(run.began, +1), (run.ended, -1)]
        for (group, limit), steps in changes.items():
            running = most = 0
            for _, step in sorted(steps):
                most = max(most, running := running + step)
            self._expect(most <= limit, f"{most} jobs of {group!r} ran at once")

    def _check_order(self):
        """Only a frozen worker's run may come after its replacement, or overlap it."""
        lines = defaultdict(set)
        for entry in self.events["line"]:
            lines[entry.line].add(entry.job)
        for jobs in lines.values():
            for earlier, later in pairwise(sorted(jobs)):
                began = min(run.began for run in self.runs[later])
                ends = [run.ended for run in self.runs[earlier] if not self._fault_behind(run)]
                is_after = began >= max([self._first_success(earlier), *ends])
                self._expect(is_after, f"job {later} overtook job {earlier}")

    def _check_fairness(self):
        """The small tenant's jobs were sent last. Unless a fault hit, they start early."""
        groups = defaultdict(list)
        for entry in self.events["shares"]:
            groups[entry.shares].append(entry)
        for starts in groups.values():
            starts.sort(key=lambda entry: entry.at)
            first, last = starts[0].at, starts[-1].at
            if not any(f.began <= last and first <= f.ended + 2 * SLACK for f in self._faults):
                late = [entry.job for entry in starts[len(starts) // 2 :] if entry.tenant == "b"]
                self._expect(not late, f"the jobs {late} waited behind another tenant's")

    def _check_merged(self):
        completed = [row for row in self.rows.values() if row.status == "completed"]
        lists = [json.loads(row.payload)["items"] for row in completed if row.kind == "Collected"]
        self._expect(max(map(len, lists), default=0) <= COLLECT_SIZE, "a job collected too many")
        runs = Counter(item for items in lists for item in items)
        for item in runs.keys() | {n for entry in self.events["collected"] for n in entry.items}:
            self._expect(runs[item] == 1, f"the item {item} is in {runs[item]} jobs")
        versions = {row.key for row in completed if row.kind == "Debounced"}
        for last in self.events["debounced"]:
            self._expect(last.key in versions, f"the last payload, {last.key}, never ran")
