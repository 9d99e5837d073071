"""What a comparison found, and its JSON form."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.workloads import Figures


@dataclass
class Series:
    """Every run of one workload by one system on one backend."""

    backend: str
    workload: str
    system: str
    jobs: int
    runs: list[Figures] = field(default_factory=list)
    error: str | None = None

    def median(self, figure: str) -> float | None:
        if self.error or not self.runs:
            return None
        return statistics.median(run[figure] for run in self.runs)


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    series: list[Series]
    notes: list[str]

    def find(self, backend: str, workload: str, system: str) -> Series | None:
        wanted = (backend, workload, system)
        return next((s for s in self.series if (s.backend, s.workload, s.system) == wanted), None)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=2) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        return cls(**saved | {"series": [Series(**series) for series in saved["series"]]})
