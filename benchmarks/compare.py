"""Measure queuety-async beside its peers, and print one table for each database."""

import argparse
import json
import os
import platform
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from benchmarks import chart, machine, report
from benchmarks.databases import Databases
from benchmarks.results import Results, Series
from benchmarks.systems import BACKENDS, OUR_DISTRIBUTION, SYSTEMS, System
from benchmarks.workloads import WORKLOADS
from tests.support.postgres import find_programs

MEASUREMENT_TIMEOUT = 60


def main() -> int:
    args = _parse_arguments()
    versions = {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    notes = [f"Each figure is the median of {args.runs} run(s), on stock asyncio."]
    results = Results(machine.describe(), versions, [], notes)

    backends = [args.backend] if args.backend else list(BACKENDS)
    if "postgres" in backends and find_programs() is None:
        backends.remove("postgres")
        notes.append("Left out: Postgres, whose server programs are not installed.")
    systems = [SYSTEMS[name] for name in args.systems if set(SYSTEMS[name].backends) & {*backends}]
    results.series = list(_plan(backends, args.only, list(_installed(systems, results))))
    if args.reuse:
        _reuse_peers(results, args.reuse)

    pending = [series for series in results.series if not series.runs]
    with Databases() as databases:
        if "postgres" in backends:
            versions["PostgreSQL"] = databases.postgres_version()
        # Interleaved, so that a slow minute on the machine spoils one run of each, not one system.
        for run in range(1, args.runs + 1):
            for series in pending:
                if not series.error:
                    uses_redis = SYSTEMS[series.system].uses_redis
                    with databases.fresh("redis" if uses_redis else series.backend) as url:
                        _measure(series, url)
                    _show_progress(f"run {run}/{args.runs}", series)

    print(report.render(results))
    if args.json:
        results.save(args.json)
    if args.chart:
        args.chart.write_text(chart.render(results))
    return 1 if not results.series or any(series.error for series in results.series) else 0


def _installed(systems: list[System], results: Results) -> Iterator[System]:
    for system in systems:
        if program := system.missing_program():
            results.notes.append(f"Left out: {system.name}, as {program} is not installed.")
        elif version := system.version():
            results.versions[OUR_DISTRIBUTION if system.is_ours else system.name] = version
            yield system
        else:
            results.notes.append(f"Left out: {system.name}, which is not installed.")


def _plan(backends: list[str], workloads: list[str], systems: list[System]) -> Iterator[Series]:
    for backend in backends:
        for name in workloads:
            workload = WORKLOADS[name]
            peers = [
                peer for peer in workload.peers or SYSTEMS if backend in SYSTEMS[peer].backends
            ]
            for system in systems:
                if name in system.skips:
                    continue
                if system.name in peers or (system.is_ours and peers):
                    jobs = system.fewer_jobs.get(name, workload.jobs)
                    yield Series(backend, name, system.name, jobs)


def _reuse_peers(results: Results, path: Path) -> None:
    saved = Results.load(path)
    for series in results.series:
        earlier = saved.find(series.backend, series.workload, series.system)
        if earlier and not earlier.error and not SYSTEMS[series.system].is_ours:
            series.jobs, series.runs = earlier.jobs, earlier.runs
            results.versions[series.system] = saved.versions[series.system]
    results.notes.append(f"Peers' figures come from an earlier run where {path.name} has them.")


def _measure(series: Series, url: str) -> None:
    try:
        done = subprocess.run(
            SYSTEMS[series.system].command(series.workload, url, series.jobs),
            # Ours must run on its defaults, whatever the shell has set.
            env={key: value for key, value in os.environ.items() if not key.startswith("QUEUETY_")},
            capture_output=True,
            text=True,
            timeout=MEASUREMENT_TIMEOUT,
            check=True,
        )
    except subprocess.CalledProcessError as failure:
        series.error = f"exit status {failure.returncode}\n{failure.stderr[-3000:]}"
    except subprocess.TimeoutExpired as timeout:
        output = (timeout.stderr or b"").decode(errors="replace")
        series.error = f"unfinished after {MEASUREMENT_TIMEOUT} s\n{output[-3000:]}"
    else:
        series.runs.append(json.loads(done.stdout))


def _show_progress(run: str, series: Series) -> None:
    outcome = series.error or "  ".join(f"{k} {v:,.2f}" for k, v in series.runs[-1].items())
    print(
        f"{run}  {series.backend:8}  {series.workload:18}  {series.system:13}  {outcome}",
        file=sys.stderr,
    )


def _select(known: Collection[str], text: str) -> list[str]:
    """Comma-separated names, where `drain` stands for every `drain-...`."""
    chosen = set()
    for word in text.split(","):
        matches = {name for name in known if word in (name, name.partition("-")[0])}
        if not matches:
            raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(known)}")
        chosen |= matches
    return [name for name in known if name in chosen]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    for option, known, family in (("--only", WORKLOADS, "drain"), ("--systems", SYSTEMS, "ours")):
        parser.add_argument(
            option,
            type=partial(_select, known),
            default=list(known),
            metavar="NAME,...",
            help=f"any of {', '.join(known)}; or a first word, such as {family}",
        )
    parser.add_argument("--backend", choices=BACKENDS)
    parser.add_argument("--runs", type=int, default=3, help="of each measurement (default: 3)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every run's figures")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the drain as an SVG")
    parser.add_argument(
        "--reuse", type=Path, metavar="FILE", help="take peers' figures from a saved --json file"
    )
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if args.reuse and not args.reuse.is_file():
        parser.error(f"--reuse: there is no file {args.reuse}")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    return args


if __name__ == "__main__":
    # Unwinding stops the Postgres server, which would otherwise outlive this process.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
