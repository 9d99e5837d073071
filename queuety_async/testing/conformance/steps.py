"""Steps that workers record, and output."""

from queuety_async.storage.jobs import Checkpoint, JobState
from queuety_async.storage.protocol import Storage
from queuety_async.storage.records import Output, Step, WorkflowRow, among
from queuety_async.testing.conformance.fixtures import job, take


class Steps:
    async def test_a_checkpoint_needs_its_claim_and_a_free_number(self, storage: Storage) -> None:
        (job_id,) = await storage.enqueue([job()])
        await take(storage)
        own = among("id", [job_id])
        (state,) = await storage.read(lambda tx: tx.find(JobState, own))
        state.attempts, state.crashes = 3, 1
        await storage.write(lambda tx: tx.save([state]))

        def step(number: int, value: str, token: int = state.token or 0) -> list[Checkpoint]:
            worker = state.worker_id or 0
            return [
                Checkpoint(job_id, worker, token, 9, number, "step", "f", "completed", value, None)
            ]

        assert not await storage.checkpoint(step(0, "0", token=-1))
        assert list(await storage.checkpoint(step(0, '"\\u0000"'))) == [job_id]
        assert not await storage.checkpoint(step(0, "2"))
        assert list(await storage.checkpoint(step(1, "3"))) == [job_id]
        rows = await storage.read(lambda tx: tx.find(Step))
        assert sorted((row.number, row.value) for row in rows) == [(0, '"\\u0000"'), (1, "3")]
        assert await storage.read(lambda tx: tx.find(WorkflowRow)) == [WorkflowRow(job_id, 9, 0, 2)]
        (after,) = await storage.read(lambda tx: tx.find(JobState, own))
        assert (after.attempts, after.crashes) == (1, 0)

    async def test_output_is_read_from_each_place_on(self, storage: Storage) -> None:
        rows = [Output(stream, last, 7, 1, "[1,2]") for stream in (1, 2) for last in (2, 4, 6)]
        await storage.write(lambda tx: tx.put(rows[::-1]))
        found = await storage.read(lambda tx: tx.output([(2, 5), (3, 0), (1, 1), (1, 6)], 2))
        assert found == [rows[5:], [], rows[:2], []]
