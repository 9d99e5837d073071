"""The exchange: archive a worker's completed jobs, then claim more."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import chain
from operator import attrgetter

import msgspec

from queuety_async.storage.jobs import Admissions, Claim, ClaimedJob, Exchanged
from queuety_async.storage.records import Tally
from queuety_async.storage.toolkit import CLAIMS_BETWEEN_SWEEPS
from queuety_sqlite.admit import admit
from queuety_sqlite.fairness import ids_in_turns
from queuety_sqlite.payloads import PAYLOAD
from queuety_sqlite.records import Records
from queuety_sqlite.session import LISTED_IDS, Row, json_list

_ARCHIVE = f"""
insert into queuety_history (
    id, status, queue, handler, priority, fingerprint, created_at, due_at, started_at,
    finished_at, parent_id, max_attempts, attempts, crashes, options, meta, payload
)
select id, 'completed', queue, handler, priority, fingerprint, created_at, due_at, started_at,
    ?2, parent_id, max_attempts, attempts, crashes, options, meta, payload
from queuety_jobs where {LISTED_IDS}"""

_ACCEPTED = f"""
select queue, handler, json_group_array(id) from queuety_jobs
where {LISTED_IDS} and worker_id = ?2 and status = 'processing' and not watched
group by queue, handler"""

_OPEN_QUEUES = """
select value, exists (
    select 1 from queuety_jobs indexed by queuety_jobs_fair
    where fair_key is not null and stage = 'ready' and queue = value
) as is_fair from json_each(?1)
where value not in queuety_pauses
    and exists (select 1 from queuety_workers where id = ?2 and epoch = ?3)
    and (is_fair or exists (
        select 1 from queuety_jobs indexed by queuety_jobs_ready
        where stage = 'ready' and fair_key is null and queue = value
    ))
order by key"""

_CLAIMED = f"""
select job.id, handler, queue, priority, {PAYLOAD}, not gated and coalesce(expires_at > ?1, 1),
    attempts, due_at, ?1 - due_at, watched, crashes, snoozes, options, meta, gate, need,
    promoted_at > created_at, fair_key, created_at"""
_PICK_LISTED = f"{_CLAIMED} from json_each(?2) cross join queuety_jobs as job on job.id = value"
_PICK = f"""{_CLAIMED} from queuety_jobs as job indexed by queuety_jobs_ready
where stage = 'ready' and fair_key is null and queue = ?2 and {{}} and worker_id is null
    and crashes <= ?3 and handler not in (select value from json_each(?4))
order by priority desc, id limit ?5"""
_END_ROUND = "replace into queuety_rounds values (?, ?, ?)"
_PICK_BELOW = _PICK.format("priority < ?6")
_PICK_ABOVE = _PICK.format("priority > ?6")
_PICK_AFTER = _PICK.format("priority = ?6 and id > ?7")

_RESERVE = f"update queuety_jobs set worker_id = ?2, token = ?3 where {LISTED_IDS}"
_START = f"""
update queuety_jobs
set worker_id = ?2, token = ?3, status = 'processing', attempts = attempts + 1, started_at = ?4
where {LISTED_IDS}"""

_RECORD_CLAIM = "insert into queuety_claims values (?, ?)"
_SWEEP_CLAIMS = """
delete from queuety_claims as claim
where (worker_id = ? or worker_id not in (select id from queuety_workers)) and not exists (
    select 1 from json_each(job_ids) cross join queuety_jobs as job
    where job.id = value and job.worker_id = claim.worker_id
)"""

_kind = attrgetter("queue", "handler")


class Exchange(Records):
    async def exchange(
        self, completed: Mapping[int, str | None], claim: Claim, admissions: Admissions | None
    ) -> Exchanged:
        refused = await self._complete(completed, claim.worker_id) if completed else []
        claimed = await self._pick(claim) if claim.limit else []
        if claimed:
            await self._mark(claimed, claim)
        if claim.token % CLAIMS_BETWEEN_SWEEPS == 0:
            await self.session.fetch(_SWEEP_CLAIMS, claim.worker_id)
        if admissions is None:
            return Exchanged(refused, claimed)
        archived = completed.keys() - refused
        return Exchanged(refused, claimed, *await admit(self, admissions, claim, archived))

    async def _complete(self, completed: Mapping[int, str | None], worker_id: int) -> list[int]:
        accepted: list[int] = []
        tallies = []
        for queue, handler, group in await self.session.fetch(
            _ACCEPTED, json_list(list(completed)), worker_id
        ):
            ids = msgspec.json.decode(group)
            accepted += ids
            tallies.append(Tally(queue, handler, processing=-len(ids), completed=len(ids)))
        listed = json_list(accepted)
        await self.session.fetch(_ARCHIVE, listed, await self.now())
        await self.session.fetch(f"delete from queuety_jobs where {LISTED_IDS}", listed)
        if any(completed.values()):
            results = [(completed[job_id], job_id) for job_id in accepted if completed[job_id]]
            await self.session.each("update queuety_history set result = ? where id = ?", results)
        await self.put(tallies)
        return list(completed.keys() - accepted) if len(accepted) < len(completed) else []

    async def _pick(self, claim: Claim) -> list[ClaimedJob]:
        picked: list[ClaimedJob] = []
        room, now = claim.max_bytes, await self.now()
        queues = await self.session.fetch(
            _OPEN_QUEUES, json_list(claim.queues), claim.worker_id, claim.epoch
        )
        for queue, is_fair in queues:
            before = len(picked)
            if is_fair:
                ids = await ids_in_turns(self.session, claim, queue, claim.limit - before)
                rows: Iterable[Row] = self.session.rows(_PICK_LISTED, now, json_list(ids))
            else:
                rows = chain.from_iterable(self._oldest(claim, queue, picked, now))
            for row in rows:
                picked.append(ClaimedJob(*row))
                if (room := room - len(row[4])) <= 0:
                    break
            if is_fair:
                last_keys = {job.priority: job.fair_key or "" for job in picked[before:]}
                await self.session.each(_END_ROUND, [(queue, *last) for last in last_keys.items()])
            if room <= 0 or len(picked) == claim.limit:
                break
        return picked

    def _oldest(
        self, claim: Claim, queue: str, picked: Sized, now: float
    ) -> Iterator[Iterable[Row]]:
        """Yield a cursor for each range of the index, for as long as `picked` has room."""
        ranges: list[tuple[str, tuple[int, ...]]] = [(_PICK_BELOW, (2**15,))]
        if claim.bookmark and claim.bookmark[0] == queue:
            _, priority, marks = claim.bookmark
            ranges = [
                (_PICK_ABOVE, (priority,)),
                (_PICK_AFTER, (priority, marks.get("", 0))),
                (_PICK_BELOW, (priority,)),
            ]
        for statement, bounds in ranges:
            if wanted := claim.limit - len(picked):
                arguments = now, queue, claim.max_crashes, json_list(claim.avoid), wanted, *bounds
                yield self.session.rows(statement, *arguments)

    async def _mark(self, jobs: list[ClaimedJob], claim: Claim) -> None:
        plain = set(claim.plain)
        started, reserved = [], []
        for job in jobs:
            if job.started and job.handler in plain and job.queue not in claim.budgeted:
                job.attempts += 1
                started.append(job)
            else:
                job.started = False
                reserved.append(job.id)
        owner = claim.worker_id, claim.token
        await self.session.fetch(_RECORD_CLAIM, claim.worker_id, json_list([j.id for j in jobs]))
        if reserved:
            await self.session.fetch(_RESERVE, json_list(reserved), *owner)
        if started:
            ids = json_list([job.id for job in started])
            await self.session.fetch(_START, ids, *owner, await self.now())
            kinds = Counter(map(_kind, started))
            await self.put([Tally(*kind, -count, count) for kind, count in kinds.items()])
