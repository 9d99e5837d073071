"""Each command as a user runs it, start-up included, on a small queue and on ten times that."""

import json
import tempfile
from pathlib import Path

from benchmarks.features.kit import Figure, Figures, seconds
from benchmarks.features.processes import run
from benchmarks.workloads import payload

APP = ("--app", "benchmarks.features.processes:app")
HANDLER = "benchmarks.adapters.queuety.Noop"


async def commands(url: str) -> Figures:
    await run(url, "migrate")
    last = 0
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "jobs.jsonl")
            file.write_text("".join(f"{json.dumps(payload(n))}\n" for n in range(count)))
            took = await seconds(run(url, "dispatch", HANDLER, "--from", str(file), *APP))
        yield Figure(f"dispatch --from, {count:,} jobs", took, "s")
        job = str(last := last + count)
        brief = {
            line: await seconds(run(url, *line.split()))
            for line in (
                *("status", "list", f"inspect {job}", "metrics", "limits", "schedules"),
                *(f"cancel {job}", f"retry {job}", f"delete {job}", "retry-buried", "recover"),
                *("pause default", "resume default", "migrate"),
            )
        }
        slowest = max(brief, key=brief.__getitem__)
        yield Figure(
            f"  the slowest of {len(brief)} other commands: {slowest}", brief[slowest], "s"
        )
        yield Figure("  flush", await seconds(run(url, "flush", *APP)), "s")
        yield Figure("  purge", await seconds(run(url, "purge", "--older-than", "0")), "s")
    yield Figure("--help", await seconds(run(url, "--help")), "s")


SCENARIOS = {"commands": commands}
