"""Random dispatches, claims, outcomes, crashes, cancels, retries and clock moves, against a model.

No worker runs. The machine plays the workers' part, through `exchange` and the unit.
"""

import asyncio
import itertools
import secrets
from collections import Counter
from contextlib import suppress
from functools import partial, wraps
from types import SimpleNamespace
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from queuety_async import InvalidState
from queuety_async.definitions.options import Options, read_options
from queuety_async.definitions.policy import Tries, resolve
from queuety_async.storage.jobs import Claim, ClaimedJob
from queuety_async.storage.records import Gate, Lease, at_most
from queuety_async.transitions import reports
from queuety_async.transitions.commit import commit, handle_due
from queuety_async.transitions.reporting import apply_reports
from queuety_async.worker.admissions import admissions_for, exchange_may_start, start_request
from tests.support.queues import Database, counts
from tests.transitions.model import BUDGET, GROUP_LIMIT, RATE, TICK, TRIES, WAIT, Model, ModelJob

QUEUES = ["a", "b"]
KINDS = ["slot", "heavy", "plain", "rated"]
NEVER = 1e11

picks = st.integers(0, 99)
ends = st.sampled_from(["complete", "fail", "snooze", "release"])
new_jobs = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(KINDS),
        "cost": st.integers(1, BUDGET),
        "queue": st.sampled_from(QUEUES),
        "priority": st.integers(0, 1),
        "delay": st.sampled_from([0, 0, 0, WAIT]),
        "parents": st.just([]) | st.lists(picks, max_size=2),
    }
)


class Held(NamedTuple):
    worker: int
    token: int
    row: ClaimedJob


def choose(items, pick):
    items = list(items)
    return [items[pick % len(items)]] if items else []


def awaited(step):
    @wraps(step)
    def run(self, **arguments):
        self.runner.run(step(self, **arguments))

    return run


class Machine(RuleBasedStateMachine):
    def __init__(self, runner, database):
        super().__init__()
        self.runner = runner
        self.app = database.app(group_cost_budgets={"heavy": BUDGET})
        self.model = Model()
        self.numbers = itertools.count(1)
        self.reserved, self.running, self.stale = [], [], []
        self.to_review = set()
        self.open()

    @awaited
    async def open(self):
        await self.app.__aenter__()
        self.database = self.app._runtime.database
        self.workers = [await self.lease(next(self.numbers), NEVER) for _ in range(2)]

    async def lease(self, worker, expires_at):
        await self.database.write(
            lambda tx: tx.put([Lease(worker, 0, "", 0, 0, 0, expires_at, "")])
        )
        return worker

    async def report(self, worker, *batch):
        work = partial(apply_reports, worker_id=worker, reports=batch)
        return (await commit(self.database, work))[1]

    async def exchange(self, worker, completed=(), starting=()):
        admissions = admissions_for(*([*map(self.attempt, jobs)] for jobs in (completed, starting)))
        done, nothing = {held.row.id: None for held in completed}, Claim(worker, 0, 1, 0, (), ())
        answer = await self.database.storage.exchange(done, nothing, admissions)
        self.to_review.update(answer.to_review)
        return answer

    async def review(self, unit):
        due = await unit.tx.find(Gate, at_most("review_at", unit.now))
        unit.gates_to_review.update(self.to_review, (gate.name for gate in due))

    async def send_outcome(self, held, how, *, by_exchange):
        claim = held.row.id, held.token
        is_plain = how == "complete" and by_exchange
        if is_plain and not (await self.exchange(held.worker, completed=[held])).refused:
            return
        retry_in = WAIT if self.model.jobs[held.row.id].attempts < TRIES else None
        outcome = {
            "complete": reports.Completed(*claim),
            "fail": reports.Failed(*claim, reports.ErrorText("E", ""), TRIES, retry_in, False),
            "snooze": reports.Snoozed(*claim, WAIT, None),
            "release": reports.Released(*claim),
        }[how]
        await self.report(held.worker, outcome)

    async def claim_jobs(self, worker, limit):
        claim = Claim(worker, 0, next(self.numbers), limit, QUEUES, KINDS)
        rows = (await self.database.storage.exchange({}, claim)).claimed
        for row in rows:
            assert row.queue not in self.model.paused
            if row.started:
                self.model.start(row.id)
            (self.running if row.started else self.reserved).append(Held(worker, claim.token, row))
        return len(rows)

    async def admit_jobs(self, worker):
        own = [held for held in self.reserved if held.worker == worker]
        self.reserved = [held for held in self.reserved if held.worker != worker]
        quick = [held for held in own if exchange_may_start(self.attempt(held))]
        latest = {held.row.id: held for held in quick if held.worker in self.workers}
        for job_id in (await self.exchange(worker, starting=latest.values())).started:
            self.model.start(job_id)
            self.running.append(latest[job_id])
            own.remove(latest[job_id])
        unit = await self.report(worker, *(start_request(self.attempt(held)) for held in own))
        for held in own:
            job = unit.admitted.get(held.row.id)
            if is_admitted := job is not None and job.token == held.token:
                self.model.start(held.row.id)
            (self.running if is_admitted else self.stale).append(held)

    def attempt(self, held):
        row, tries = held.row, Tries(None, False)
        asked = read_options(row.options)
        policy = resolve(row.handler, row.queue, asked, Options(), tries, (), self.app.settings)
        return SimpleNamespace(id=row.id, row=row, token=held.token, policy=policy)

    async def end_job(self, held, how):
        await self.send_outcome(held, how, by_exchange=True)
        self.model.end(held.row.id, how)
        self.running.remove(held)
        self.stale.append(held)

    async def move_clock(self, ticks):
        await self.database.storage.advance(ticks * TICK)
        self.model.now += ticks * TICK

    async def start_all_that_can_start(self):
        busy = True
        while busy:
            _, unit = await commit(self.database, handle_due)
            await commit(self.database, self.review)
            self.to_review.clear()
            self.model.look_at_due_jobs()
            busy = await self.claim_jobs(self.workers[0], 100) or self.reserved or unit.jobs
            for worker in {held.worker for held in self.reserved}:
                await self.admit_jobs(worker)
        for job_id, job in self.model.jobs.items():
            assert self.model.has_reason_to_wait(job), f"job {job_id} is stuck"

    @rule(batch=st.lists(new_jobs, min_size=1, max_size=4))
    @awaited
    async def dispatch(self, batch):
        pending, expected = [], []
        for new in batch:
            kind, parents = new["kind"], [choose(self.model.jobs, p) for p in new["parents"]]
            parents = [parent for chosen in parents for parent in chosen]
            job = self.app.dispatch(kind).on_queue(new["queue"]).with_priority(new["priority"])
            job.delay(new["delay"]).max_attempts(TRIES).cost_units(new["cost"])
            if parents:
                job.after(*parents)
            if kind != "plain":
                job.concurrency_group(*(["heavy"] if kind == "heavy" else ["slot", GROUP_LIMIT]))
            if kind == "rated":
                job.rate_limit(RATE, WAIT)
            pending.append(job)
            due = self.model.now + new["delay"]
            expected.append(ModelJob(kind, new["cost"], new["queue"], due, parents))
        self.model.jobs.update(zip(await self.app.batch(pending), expected, strict=True))

    @rule(pick=picks, limit=st.integers(1, 4), then_admit=st.booleans())
    @awaited
    async def claim(self, pick, limit, then_admit):
        worker = self.workers[pick % 2]
        await self.claim_jobs(worker, limit)
        if then_admit:
            await self.admit_jobs(worker)

    @rule(pick=picks, how=ends, ticks=st.sampled_from([0, 0, 1, 2]))
    @awaited
    async def end_one_and_work_on(self, pick, how, ticks):
        await self.move_clock(ticks)
        for held in choose(self.running, pick):
            await self.end_job(held, how)
        await self.start_all_that_can_start()

    @rule(pick=picks, how=ends)
    @awaited
    async def end_one(self, pick, how):
        for held in choose(self.running, pick):
            await self.end_job(held, how)

    @rule(how=ends)
    @awaited
    async def repeat_old_outcomes(self, how):
        """The model does not hear of these, so the queue must ignore them."""
        held_again = {held.row.id for held in self.running + self.reserved}
        for held in self.stale[-2:] + [h for h in self.stale if h.row.id in held_again]:
            await self.send_outcome(held, how, by_exchange=held.worker not in self.workers)

    @rule(pick=picks)
    @awaited
    async def crash(self, pick):
        dead = await self.lease(self.workers[pick % 2], 0)
        self.workers[pick % 2] = await self.lease(next(self.numbers), NEVER)
        await self.app.recover()
        for held in self.running:
            if held.worker == dead:
                self.model.end(held.row.id, "crash")
        for holding in (self.running, self.reserved):
            self.stale += [held for held in holding if held.worker == dead]
            holding[:] = [held for held in holding if held.worker != dead]

    @rule(pick=picks)
    @awaited
    async def cancel(self, pick):
        for job_id, job in choose(self.model.jobs.items(), pick):
            if job.status in ("pending", "processing"):
                await self.app.cancel(job_id)
                self.model.cancel(job_id)
            else:
                with pytest.raises(InvalidState):
                    await self.app.cancel(job_id)

    @rule(pick=picks)
    @awaited
    async def retry(self, pick):
        idle = [(job_id, job) for job_id, job in self.model.jobs.items() if not job.running]
        for job_id, job in choose(idle, pick):
            orphaned = job.status == "cancelled" and self.model.cancelled_parents(job)
            if job.status in ("completed", "pending") or orphaned:
                with pytest.raises(InvalidState):
                    await self.app.retry(job_id)
                if job.status == "pending":
                    with suppress(InvalidState):  # it is due, and waits for its dependencies
                        await self.app.run_now(job_id)
                    job.due = self.model.now
            else:
                await self.app.retry(job_id)
                job.status, job.due = "pending", self.model.now

    @rule()
    @awaited
    async def pause_or_resume(self):
        await (self.app.resume if self.model.paused else self.app.pause)("b")
        self.model.paused ^= {"b"}

    @invariant()
    @awaited
    async def rows_and_counts_are_as_in_the_model(self):
        jobs = self.model.jobs
        stored = {job.id: (job.status, job.attempts) for job in await self.app.jobs(limit=1000)}
        assert stored == {job_id: (job.status, job.attempts) for job_id, job in jobs.items()}
        assert await counts(self.app) == Counter(job.status for job in jobs.values())

    @awaited
    async def every_job_ends_or_is_explained(self):
        await self.app.resume("b")
        self.model.paused.clear()
        while True:
            await self.move_clock(2)
            await self.start_all_that_can_start()
            if not self.running:
                break
            for held in self.running[:]:
                await self.end_job(held, "complete")
        for job in await self.app.jobs(status="pending", limit=1000):
            assert "waits for its dependency" in await self.app.explain(job.id)
        assert [limit for limit in await self.app.limits() if "rate" not in limit.description] == []

    def teardown(self):
        try:
            self.every_job_ends_or_is_explained()
            self.rows_and_counts_are_as_in_the_model()
        finally:
            self.runner.run(self.app.__aexit__())


def explore(database, examples):
    with asyncio.Runner() as runner:

        def empty():
            if database.backend == "postgres":
                runner.run(database.sql(f"drop schema if exists {database.schema} cascade"))

        def machine():
            empty()
            return Machine(runner, database)

        how = settings(
            max_examples=examples,
            stateful_step_count=50,
            derandomize=True,
            phases=[Phase.generate],  # shrinking a failure would outlast the timeout
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        try:
            run_state_machine_as_test(machine, settings=how)
        finally:
            empty()


def test_sqlite_does_as_the_model_does():
    explore(Database("sqlite", "sqlite:///:memory:"), examples=25)


def test_postgres_does_as_the_model_does(postgres_url):
    explore(Database("postgres", postgres_url, f"test_{secrets.token_hex(6)}"), examples=10)
