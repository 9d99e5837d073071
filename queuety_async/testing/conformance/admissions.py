"""The exchange's arithmetic on gates."""

from collections.abc import Collection

from queuety_async.storage.jobs import Admissions, Exchanged, GateUse, JobState, Start
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Charge, Gate, among
from queuety_async.testing.conformance.fixtures import change, claim, job, take_ids


async def reserved(storage: Storage, count: int) -> list[int]:
    await storage.enqueue([job(gated=True)] * count)
    return await take_ids(storage)


async def admit(
    storage: Storage, done: Collection[int] = (), epoch: int = 0, **gates: GateUse
) -> Exchanged:
    asking = {id for use in gates.values() for id in use.units} - {*done}
    admissions = Admissions([Start(id, 7, "{}") for id in asking], gates)
    return await storage.exchange(dict.fromkeys(done), claim(0, epoch=epoch), admissions)


async def gate(storage: Storage, name: str) -> Gate:
    return (await storage.write(lambda tx: tx.lock_or_create(Gate, [name])))[0]


class Admitting:
    async def test_jobs_start_only_if_all_their_gates_are_open(self, storage: Storage) -> None:
        first, second, third = await reserved(storage, 3)
        wide, narrow = GateUse({first: 2, second: 1}, 3), GateUse({second: 1, third: 1}, 1)
        assert list((await admit(storage, wide=wide, narrow=narrow)).started) == [first]
        assert await gate(storage, "wide") == Gate("wide", 2, 3)
        assert (await gate(storage, "narrow")).used == 0
        (state,) = await storage.read(lambda tx: tx.find(JobState, among("id", [first])))
        assert (state.status, state.attempts, state.max_attempts) == ("processing", 1, 7)
        assert state.holds == "{}"
        assert await storage.read(lambda tx: tx.miscounts()) == []

    async def test_only_an_archived_job_gives_its_units_back(self, storage: Storage) -> None:
        plain, watched, later = await reserved(storage, 3)
        await admit(storage, g=GateUse({plain: 1, watched: 1}, 2))
        await change(storage, watched, {"watched": True})
        for started in ([later], []):  # the second time, as if the answer had been lost
            use = GateUse({plain: -1, watched: -1, later: 1}, 2)
            assert list((await admit(storage, [plain, watched], g=use)).started) == started
            assert (await gate(storage, "g")).used == 2

    async def test_a_start_needs_the_epoch(self, storage: Storage) -> None:
        (job_id,) = await reserved(storage, 1)
        assert not (await admit(storage, epoch=1, g=GateUse({job_id: 1}, 1))).started
        assert (await gate(storage, "g")).used == 0

    async def test_a_line_stops_newcomers_and_is_reviewed_on_a_release(
        self, storage: Storage
    ) -> None:
        first, second = await reserved(storage, 2)
        await admit(storage, g=GateUse({first: 1}, 5, has_newcomers=True, brings_line=True))
        assert not (await admit(storage, g=GateUse({second: 1}, 5, has_newcomers=True))).started
        assert (await admit(storage, g=GateUse({second: 1}, 5))).started
        await storage.write(lambda tx: tx.put([Gate("g", 2, has_line=1)]))
        assert list((await admit(storage, [first], g=GateUse({first: -1}))).to_review) == ["g"]
        assert (await gate(storage, "g")).review_at is not None

    async def test_a_window_makes_a_charge_and_no_units_need_room(self, storage: Storage) -> None:
        first, second, third = await reserved(storage, 3)
        await admit(storage, g=GateUse({first: 1, second: 1}, 2, window=60))
        (charge,) = await storage.read(lambda tx: tx.find(Charge))
        assert (charge.units, charge.expires_at) == (2, (await gate(storage, "g")).frees_at)
        assert not (await admit(storage, g=GateUse({third: 0}, 2))).started
        assert (await admit(storage, g=GateUse({third: 0}, 3))).started
