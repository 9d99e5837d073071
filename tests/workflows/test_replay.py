"""What a replay may change, and what it may not."""

import asyncio
from dataclasses import dataclass, field
from uuid import UUID, uuid4

import anyio
import pytest

from queuety_async import Job, JobFailed
from tests.support.queues import counts
from tests.support.scripts import run_script
from tests.workflows.scripts import Echo, flushed, outcome, ran


@dataclass
class Tagged(Job[None]):
    tag: UUID = field(default_factory=uuid4)

    async def handle(self): ...


@dataclass
class Traced(Job[str]):
    word: str
    trace: UUID = field(default_factory=uuid4, compare=False)

    async def handle(self):
        return self.word


async def test_a_divergence_names_the_field_and_both_values(app):
    made = []

    async def main(self):
        made.append(Tagged())
        await self.run(made[-1])

    with pytest.raises(JobFailed) as failure:
        await outcome(app, main)
    assert f"whose tag was '{made[0].tag}' and is now '{made[1].tag}'" in str(failure.value)


async def test_a_field_that_is_not_compared_may_differ(app):
    async def main(self):
        return await self.run_all([Traced("a"), Traced("b")])

    assert await outcome(app, main) == ["a", "b"]


def test_a_fan_out_over_a_set_replays_under_another_hash_seed(database, tmp_path):
    program = """
        import asyncio
        from dataclasses import dataclass
        from queuety_async import Job, Queuety, Workflow

        @dataclass
        class Words(Job[set[str]]):
            async def handle(self):
                return set("abcdefghij")

        @dataclass
        class Upper(Job[str]):
            word: str

            async def handle(self):
                return self.word.upper()

        class Shout(Workflow[dict[str, str]]):
            async def handle(self):
                words = await self.run(Words())
                results = await self.run_all([Upper(word) for word in words])
                await self.wait_for_signal("go")
                return dict(zip(words, results))

        async def main():
            async with Queuety() as app:
                resumes = bool(await app.jobs())
                await (app.signal(1, "go") if resumes else Shout.dispatch())
                await app.flush()
                if resumes:
                    print(sorted((await app.result(1, timeout=0)).items()))

        asyncio.run(main())
    """
    printed = [run_script(program, tmp_path, database.env | {"PYTHONHASHSEED": s}) for s in "12"]
    assert printed == ["", f"{[(word, word.upper()) for word in 'abcdefghij']}\n"]


async def under_asyncio_timeout(step):
    async with asyncio.timeout(60):
        await step


async def under_wait_for(step):
    await asyncio.wait_for(step, 60)


async def under_anyio(step):
    with anyio.move_on_after(60):
        await step


@pytest.mark.parametrize("guarded", [under_asyncio_timeout, under_wait_for, under_anyio])
async def test_a_timeout_round_a_step_is_refused(app, guarded):
    async def main(self):
        await guarded(self.run(Echo("a")))

    with pytest.raises(JobFailed, match="set a timeout on the child job"):
        await outcome(app, main)
    assert ran == []


async def test_a_timeout_that_has_ended_is_no_obstacle(app):
    async def main(self):
        async with asyncio.timeout(60):
            await asyncio.sleep(0)
        return await self.run(Echo("a"))

    assert await outcome(app, main) == "A"


async def test_a_step_whose_result_type_cannot_be_used_never_runs(app):
    class Opaque(Job):
        async def handle(self) -> Missing:  # noqa: F821
            ran.append("opaque")

    async def main(self):
        await self.run(Opaque())

    job_id = await flushed(app, main)
    assert "Missing" in (await app.get(job_id)).note
    assert (await counts(app), ran) == ({"buried": 1}, [])
