from typing import Any

import pytest

from queuety_async import InvalidJob
from queuety_async.definitions.payloads import dump_dict
from tests.jobs.test_payloads import send
from tests.support.scripts import run_script


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def test_a_payload_may_be_a_hundred_levels_deep():
    assert send(Any, nested(99))[0] == nested(99)


@pytest.mark.parametrize("levels", [100, 900, 50_000])
def test_a_deeper_one_is_refused_by_name(levels):
    with pytest.raises(InvalidJob, match=r"cargo.*100 levels"):
        send(Any, nested(levels))
    with pytest.raises(InvalidJob, match=r"cargo.*100 levels"):
        dump_dict("handler", {"cargo": nested(levels)})


async def test_the_size_limit_is_exact_and_counts_bytes(database):
    async with database.app(max_payload_bytes=10_000) as app:
        job_id = await app.dispatch("any", {"a": "é" * 4996})
        assert (await app.get(job_id)).payload == {"a": "é" * 4996}
        with pytest.raises(InvalidJob, match="10,001 bytes; max_payload_bytes is 10,000"):
            await app.dispatch("any", {"a": "é" * 4996 + "x"})


def test_values_that_would_fill_memory_are_refused_within_a_gigabyte(tmp_path):
    program = """
        import asyncio, resource
        from dataclasses import dataclass
        from queuety_async import *

        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        doubling = ["x" * 100]
        for _ in range(60):
            doubling = [doubling, doubling]
        circular = ["x" * 10_000_000]
        circular.append(circular)
        monsters = [doubling, circular, ["x" * 1_000_000] * 1_000_000, ["x" * 300_000_000]]

        @dataclass
        class Carry(Job):
            cargo: list
            async def handle(self):
                return monsters[self.cargo[0]]

        async def main():
            async with Queuety("sqlite:///:memory:") as app:
                for number, monster in enumerate(monsters):
                    job_id = await Carry.dispatch([number])
                    await app.flush()
                    for attempt in (
                        lambda: Carry.dispatch(monster),
                        lambda: app.dispatch("any", {"cargo": monster}),
                        lambda: app.result(job_id),
                    ):
                        try:
                            await attempt()
                        except (InvalidJob, ResultUnavailable) as error:
                            print(error)

        asyncio.run(main())
    """
    assert run_script(program, tmp_path).count("max_payload_bytes is 16,777,216") == 12
