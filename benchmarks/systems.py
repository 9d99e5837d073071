"""Who is compared. Nothing here imports a system until its adapter is asked for."""

import importlib.metadata
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.adapters.base import Adapter

BACKENDS = ("postgres", "sqlite")
OUR_DISTRIBUTION = "queuety-async"


@dataclass(frozen=True)
class System:
    name: str
    adapter_path: str
    backends: tuple[str, ...]
    # By workload, where the full number would take a slow peer more than a few seconds.
    fewer_jobs: Mapping[str, int] = field(default_factory=dict)
    caveat: str = ""

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("ours-")

    def version(self) -> str | None:
        """None if it is not installed."""
        try:
            return importlib.metadata.version(OUR_DISTRIBUTION if self.is_ours else self.name)
        except importlib.metadata.PackageNotFoundError:
            return None

    def adapter(self, url: str) -> Adapter:
        adapter: Adapter = pkgutil.resolve_name(f"benchmarks.adapters.{self.adapter_path}")(url)
        return adapter


def _every_drain(jobs: int) -> dict[str, int]:
    return dict.fromkeys(("drain-10", "drain-100", "drain-1000"), jobs)


SYSTEMS = {
    system.name: system
    for system in (
        System("ours-class", "queuety:ClassStyle", BACKENDS),
        System("ours-handler", "queuety:HandlerStyle", BACKENDS),
        System(
            "pgqueuer", "pgqueuer:Pgqueuer", ("postgres",), {"drain-10": 6000, "loop-lag": 20_000}
        ),
        System("oban", "oban:Oban", ("postgres",), _every_drain(3000)),
        System("procrastinate", "procrastinate:Procrastinate", ("postgres",), _every_drain(1000)),
        System("saq", "saq:Saq", ("postgres",), _every_drain(1000)),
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
