"""Run the soak, print its figures, and fail if its checker found a problem."""

import argparse
import asyncio
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.soak.rules import LEASE, PRODUCERS, WORKERS
from tests.soak.soak import soak

BACKENDS = ("sqlite", "postgres")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--backend", choices=BACKENDS, help="default: one after the other")
    parser.add_argument("--jobs", type=int, default=200_000)
    parser.add_argument("--rate", type=int, default=1500, help="jobs sent a second")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    if options.jobs < 1 or options.rate < PRODUCERS:
        parser.error(f"--jobs must be at least 1, and --rate at least {PRODUCERS}")

    # As Ctrl-C does, so that the processes and the server are cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    failed = False
    for backend in [options.backend] if options.backend else BACKENDS:
        print(
            f"{backend}: {options.jobs:,} jobs, {WORKERS} workers, {PRODUCERS} producers, "
            f"stale_timeout {LEASE} s, seed {options.seed}",
            flush=True,
        )
        folder = Path(tempfile.mkdtemp(prefix="queuety-soak-"))
        run = soak(backend, folder, jobs=options.jobs, rate=options.rate, seed=options.seed)
        figures, problems = asyncio.run(run)
        for name, figure in figures.items():
            print(f"  {name:32}{figure}", flush=True)
        if problems:
            failed = True
            print(*problems[:20], f"The journal and the logs are in {folder}", sep="\n")
        else:
            shutil.rmtree(folder)
    return failed


if __name__ == "__main__":
    sys.exit(main())
