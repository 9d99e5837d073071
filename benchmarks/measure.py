"""One measurement, in a process of its own, on an empty database. Handy under a profiler:

python -m benchmarks.measure ours-class drain-100 sqlite:///empty.db [--jobs 1000000]
"""

import argparse
import asyncio
import json
import sys
from contextlib import redirect_stdout

from benchmarks.systems import SYSTEMS, System
from benchmarks.workloads import WORKLOADS, Figures, Trial


async def measure(system: str, workload: str, url: str, jobs: int | None) -> Figures:
    adapter = SYSTEMS[system].adapter(url)
    async with adapter.connect():
        await adapter.install()
        trial = Trial(system, adapter, jobs or WORKLOADS[workload].jobs)
        return await WORKLOADS[workload].run(trial)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.measure")
    parser.add_argument("system", choices=[n for n in SYSTEMS if type(SYSTEMS[n]) is System])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("url", help="an empty database")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    # Some peers print a banner, and standard output is kept for the figures.
    with redirect_stdout(sys.stderr):
        figures = asyncio.run(measure(args.system, args.workload, args.url, args.jobs))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
