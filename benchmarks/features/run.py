"""Run the scenarios, each in a fresh process on an empty database, and print their figures."""

import argparse
import asyncio
import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks import machine
from benchmarks.databases import Databases
from benchmarks.features import (
    commands,
    crowds,
    flow_control,
    flows,
    interfaces,
    isolation,
    limited,
    links,
    processes,
    producers,
    scale,
    steady,
    steps,
    wide,
)
from benchmarks.features.kit import Figure, Scenario

SCENARIOS: dict[str, Scenario] = {
    **crowds.SCENARIOS,
    **flows.SCENARIOS,
    **steps.SCENARIOS,
    **producers.SCENARIOS,
    **limited.SCENARIOS,
    **flow_control.SCENARIOS,
    **isolation.SCENARIOS,
    **processes.SCENARIOS,
    **scale.SCENARIOS,
    **steady.SCENARIOS,
    **wide.SCENARIOS,
    **links.SCENARIOS,
    **commands.SCENARIOS,
    **interfaces.SCENARIOS,
}


def measure(name: str, url: str) -> list[Figure]:
    async def collect() -> list[Figure]:
        async with asyncio.timeout(900):
            return [figure async for figure in SCENARIOS[name](url)]

    logging.getLogger("queuety_async").addHandler(logging.NullHandler())
    return asyncio.run(collect())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--backend", choices=["postgres", "sqlite"])
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - SCENARIOS.keys():
        parser.error(f"there is no scenario {unknown!r}")
    with Databases() as databases:
        for name in arguments.names or SCENARIOS:
            for backend in [arguments.backend] if arguments.backend else ["postgres", "sqlite"]:
                fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                with databases.fresh(backend) as url, fresh_process:
                    for figure in fresh_process.submit(measure, name, url).result():
                        print(f"{backend:<9}{figure}", flush=True)
    print(machine.describe())
