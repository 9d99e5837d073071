"""Who is compared. Nothing here imports a system until its adapter is asked for."""

import importlib.metadata
import json
import pkgutil
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.adapters.base import Adapter

BACKENDS = ("postgres", "sqlite")
OUR_DISTRIBUTION = "queuety-async"


@dataclass(frozen=True)
class System:
    """One that is written in Python, and so has an adapter."""

    name: str
    adapter_path: str
    backends: tuple[str, ...]
    # By workload, where the full number would take a slow peer more than a few seconds.
    fewer_jobs: Mapping[str, int] = field(default_factory=dict)
    caveat: str = ""
    distribution: str = ""  # if it is not `name`
    uses_redis: bool = False  # in place of the backend in whose table it stands
    skips: tuple[str, ...] = ()

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("ours-")

    def version(self) -> str | None:
        """None if it is not installed."""
        try:
            return importlib.metadata.version(self.distribution or self.name)
        except importlib.metadata.PackageNotFoundError:
            return None

    def missing_program(self) -> str | None:
        return "redis-server" if self.uses_redis and not shutil.which("redis-server") else None

    def command(self, workload: str, url: str, jobs: int) -> list[str]:
        """What makes one measurement, and prints its figures as JSON."""
        arguments = [self.name, workload, url, f"--jobs={jobs}"]
        return [sys.executable, "-m", "benchmarks.measure", *arguments]

    def adapter(self, url: str) -> Adapter:
        adapter: Adapter = pkgutil.resolve_name(f"benchmarks.adapters.{self.adapter_path}")(url)
        return adapter


class NodeSystem(System):
    """One that is measured by a script of its own, in the folder `adapter_path`."""

    @property
    def _folder(self) -> Path:
        return Path(__file__).parent / self.adapter_path

    def version(self) -> str | None:
        manifest = self._folder / "node_modules" / self.distribution / "package.json"
        return json.loads(manifest.read_text())["version"] if manifest.exists() else None

    def missing_program(self) -> str | None:
        return None if shutil.which("node") else "node"

    def command(self, workload: str, url: str, jobs: int) -> list[str]:
        return ["node", str(self._folder / "measure.js"), workload, url, str(jobs)]


def _every_drain(jobs: int) -> dict[str, int]:
    return dict.fromkeys(("drain-10", "drain-100", "drain-524"), jobs)


_POSTGRES = ("postgres",)

SYSTEMS = {
    system.name: system
    for system in (
        System("ours-class", "queuety:ClassStyle", BACKENDS, distribution=OUR_DISTRIBUTION),
        System("ours-handler", "queuety:HandlerStyle", BACKENDS, distribution=OUR_DISTRIBUTION),
        NodeSystem(
            "graphile",
            "graphile",
            _POSTGRES,
            {"drain-10": 10_000},
            caveat="runs on Node.js, and deletes the jobs that succeed",
            distribution="graphile-worker",
            skips=("latency-remote",),
        ),
        System("pgqueuer", "pgqueuer:Pgqueuer", _POSTGRES, {"drain-10": 6000, "loop-lag": 20_000}),
        System("awa", "awa:Awa", _POSTGRES, _every_drain(5000), distribution="awa-pg"),
        System("oban", "oban:Oban", _POSTGRES, _every_drain(3000)),
        System("procrastinate", "procrastinate:Procrastinate", _POSTGRES, _every_drain(1000)),
        System("saq", "saq:Saq", _POSTGRES, _every_drain(1000)),
        System(
            "streaq",
            "streaq:Streaq",
            _POSTGRES,
            _every_drain(4000),
            caveat="uses Redis, which writes nothing to disk here",
            uses_redis=True,
        ),
        System(
            "celery",
            "celery:Celery",
            _POSTGRES,
            _every_drain(3000),
            caveat="uses Redis, which writes nothing to disk here, and runs a plain function on "
            "one thread at every concurrency",
            uses_redis=True,
        ),
        System(
            "huey",
            "huey:Huey",
            ("sqlite",),
            _every_drain(4000),
            caveat="runs a plain function on one thread at every concurrency; it deletes a job "
            "before running it, so a crash loses the job",
        ),
        System(
            "taskito",
            "taskito:Taskito",
            ("sqlite",),
            _every_drain(2000),
            caveat="runs 200 workers at every concurrency; it does not sync its commits",
        ),
    )
}
