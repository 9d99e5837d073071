"""Workers that are killed, frozen or slow."""

import asyncio
import itertools

import pytest

from queuety_async import JobFailed
from tests.support.processes import exit_code
from tests.support.queues import advance, counts, eventually, reaches

pytestmark = pytest.mark.slow

LEASE = 2


async def expire_leases(app, fleet):
    """Spare a test the wait for leases that no process is left to renew."""
    assert all(process.poll() is not None for process in fleet.processes)
    await advance(app, 31)
    await app.recover()


async def test_a_killed_workers_job_runs_on_another_once_the_lease_is_out(app, fleet):
    victim = await fleet.worker(stale_timeout=LEASE)
    job_id = await app.dispatch("work", {"gate": "go"})
    await fleet.journal.shows("start", job=job_id)
    heir = await fleet.worker(stale_timeout=LEASE, poll_interval=60)

    victim.kill()
    victim.wait()
    fleet.open_gate("go")

    assert await app.result(job_id, timeout=30) == heir.pid
    job = await app.get(job_id)
    assert (job.attempts, [error.type for error in job.errors]) == (2, ["WorkerLost"])
    assert [worker.pid for worker in await app.workers()] == [heir.pid]


async def test_a_job_that_kills_its_process_buries_only_itself(app, fleet):
    neighbours = [app.dispatch("work", {"gate": "go"}) for _ in range(20)]
    poison, *healthy = await app.batch(
        [app.dispatch("work", {"sleep": 0.05, "die": True}), *neighbours]
    )
    for crash in range(3):
        if crash == 2:
            fleet.open_gate("go")
        assert await exit_code(fleet.spawn()) == -9
        await expire_leases(app, fleet)
    await fleet.worker()

    for job_id in healthy:
        await app.result(job_id, timeout=30)
    with pytest.raises(JobFailed, match="WorkerLost"):
        await app.result(poison)
    assert len(fleet.journal.entries("start", job=poison)) == 3
    assert len(fleet.journal.entries("start", job=healthy[0])) == 3
    assert [hook.exception for hook in await fleet.journal.shows("failed")] == ["WorkerLost"]


async def test_innocent_jobs_survive_any_number_of_jobs_that_crash(app, fleet):
    def job(**payload):
        return app.dispatch("work", {"sleep": 0.1, **payload})

    jobs = [job(die=True) if n % 5 == 2 else job(sleep=0.3) for n in range(15)]
    ids = await app.batch(jobs)

    async def crashed_or_done():
        return worker.poll() is not None or {*await counts(app)} == {"completed", "buried"}

    while {*await counts(app)} != {"completed", "buried"}:
        worker = fleet.spawn(stale_timeout=6)
        await eventually(crashed_or_done)
        if worker.poll() is not None:
            await expire_leases(app, fleet)
    assert sorted(job.id for job in await app.jobs("buried")) == ids[2::5]


async def test_the_survivors_of_two_crashes_do_not_run_one_at_a_time(app, fleet):
    await app.batch(app.dispatch("work", {"gate": "go"}) for _ in range(5))
    for run in (1, 2):
        worker = await fleet.worker()
        await fleet.journal.shows("start", times=5 * run)
        worker.kill()
        worker.wait()
        await expire_leases(app, fleet)
    await fleet.worker(stale_timeout=6)
    await fleet.journal.shows("start", times=15)


async def test_a_hook_whose_worker_is_killed_runs_again_on_another(app, fleet):
    victim = await fleet.worker()
    await app.dispatch("work", {"fail": 1, "hook_gate": "go"}).max_attempts(1)
    await fleet.journal.shows("failed")
    victim.kill()
    victim.wait()
    await expire_leases(app, fleet)
    fleet.open_gate("go")

    heir = await fleet.worker()

    await fleet.journal.shows("hook ended", pid=heir.pid)


async def test_a_hook_that_kills_its_workers_is_given_up(app, fleet):
    await app.dispatch("work", {"fail": 1, "hook_dies": True}).max_attempts(1)
    for _ in range(4):
        assert await exit_code(fleet.spawn()) == -9
        await expire_leases(app, fleet)

    survivor = await fleet.worker()

    await eventually(lambda: "workers have stopped while they ran it" in fleet.output)
    assert await app.result(await app.dispatch("work", {}), timeout=30) == survivor.pid


async def test_a_frozen_workers_late_outcome_changes_nothing(app, fleet):
    def grouped(payload):
        return app.dispatch("work", payload).concurrency_group("one", 1)

    sleeper = await fleet.worker(stale_timeout=LEASE)
    job_id = await grouped({"gate": "go", "stubborn": True})
    await fleet.journal.shows("start", job=job_id)
    dependant = await app.dispatch("work", {}).after(job_id)
    next_in_group = await grouped({})
    (first_lease,) = await app.workers()
    fleet.freeze(sleeper)
    heir = await fleet.worker(stale_timeout=LEASE)
    await fleet.journal.shows("start", job=job_id, pid=heir.pid)

    fleet.thaw(sleeper)
    await fleet.journal.shows("cancelled", pid=sleeper.pid)
    await fleet.journal.shows("end", pid=sleeper.pid)

    async def rejoined():
        return [worker for worker in await app.workers() if worker.pid == sleeper.pid]

    assert (await eventually(rejoined))[0].id != first_lease.id
    sleeper.terminate()  # which writes whatever it still has to say
    assert await exit_code(sleeper) == 0
    assert await counts(app) == {"processing": 1, "pending": 2}

    fleet.open_gate("go")
    for each in (job_id, dependant, next_in_group):
        assert await app.result(each, timeout=30) == heir.pid
    assert len(fleet.journal.entries("start")) == 4


@pytest.mark.parametrize("late", [{}, {"fail": 1}], ids=["success", "failure"])
async def test_an_outcome_written_before_the_loss_is_noticed_is_ignored(app, fleet, late):
    sleeper = await fleet.worker(stale_timeout=600)  # its first heartbeat is seconds away
    job_id = await app.dispatch("work", {"gate": "go", **late})
    await fleet.journal.shows("start", job=job_id)
    fleet.freeze(sleeper)
    await advance(app, 601)
    assert await app.recover() == 1

    @app.handler("work")
    async def take_over(payload):
        fleet.open_gate("go")
        fleet.thaw(sleeper)
        sleeper.terminate()
        assert await exit_code(sleeper) == 0
        return "the heir's"

    await app.flush()

    assert fleet.journal.entries("end", pid=sleeper.pid)
    assert await app.result(job_id) == "the heir's"
    assert [error.type for error in (await app.get(job_id)).errors] == ["WorkerLost"]


async def test_a_worker_that_lost_its_lease_takes_up_waiting_jobs_without_a_poll(app, fleet):
    sleeper = await fleet.worker(stale_timeout=LEASE, poll_interval=60)
    fleet.freeze(sleeper)
    await advance(app, LEASE + 1)
    await app.recover()
    job_id = await app.dispatch("work", {})

    fleet.thaw(sleeper)

    assert await app.result(job_id, timeout=30) == sleeper.pid


@pytest.mark.parametrize(
    ("payload", "stops"),
    [({"sleep": 5 * LEASE}, False), ({"block": 2 * LEASE}, False), ({"sleep": 2 * LEASE}, True)],
    ids=["runs for five leases", "blocks the loop for two", "outlasts two of a graceful stop"],
)
async def test_a_slow_job_and_its_neighbours_start_once(app, fleet, payload, stops):
    watcher = await fleet.worker(
        "tests.support.worker_script", "--concurrency=1", stale_timeout=LEASE
    )
    await app.dispatch("work", {"gate": "go"})  # keeps the watcher from taking the others
    await fleet.journal.shows("start", pid=watcher.pid)
    neighbours = [app.dispatch("work", {"gate": "go"}) for _ in range(5)]
    *others, slow = await app.batch([*neighbours, app.dispatch("work", payload)])
    worker = await fleet.worker(stale_timeout=LEASE)
    await fleet.journal.shows("start", job=slow)
    if stops:
        worker.terminate()

    assert await app.result(slow, timeout=60) == worker.pid
    fleet.open_gate("go")

    for job_id in others:
        assert await app.result(job_id, timeout=30) == worker.pid
    assert len(fleet.journal.entries("start")) == 7
    assert not stops or await exit_code(worker) == 0


async def test_a_killed_workers_group_slot_returns_and_nothing_overlaps(app, fleet):
    workers = await asyncio.gather(*(fleet.worker(stale_timeout=LEASE) for _ in range(3)))
    ids = await app.batch(
        app.dispatch("work", {"gate": "go", "sleep": 0.01}).concurrency_group("one", 1)
        for _ in range(15)
    )
    (first,) = await fleet.journal.shows("start")
    victim = next(worker for worker in workers if worker.pid == first.pid)

    victim.kill()
    victim.wait()
    fleet.open_gate("go")

    for job_id in ids:
        await reaches(app, job_id, "completed")
    events = [entry.event for entry in fleet.journal if entry.event in ("start", "end")]
    assert events == ["start", *itertools.chain(*[("start", "end")] * 15)]
