"""Results as Markdown tables that also read well in a terminal."""

from collections.abc import Iterator

from benchmarks.results import Results, Series
from benchmarks.systems import BACKENDS, SYSTEMS
from benchmarks.targets import ROWS, Row, Target
from benchmarks.workloads import WORKLOADS

LEGEND = (
    "Rates are jobs a second. 'start' is from the dispatch call to the job's first line, on an\n"
    "idle worker. A ratio is ours over the best peer's, unless the target names something else."
)


def render(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    sections = [_section(results, backend) for backend in BACKENDS]
    footer = "\n".join([LEGEND, *results.notes, f"Versions: {versions}.", results.machine])
    return "\n\n".join([*filter(None, sections), footer])


def _section(results: Results, backend: str) -> str:
    measured = [series for series in results.series if series.backend == backend]
    if not measured:
        return ""
    systems = [name for name in SYSTEMS if any(series.system == name for series in measured)]
    lines = [[backend, *systems, "ratio", "target", "met"]]
    for row in ROWS:
        if any(series.workload == row.workload for series in measured):
            cells = [_cell(row, results.find(backend, row.workload, name)) for name in systems]
            line = [row.label, *cells]
            for target in row.targets(backend):
                lines.append([*line, *_verdict(results, backend, row, target, systems)])
                line = [""] * len(line)
    return "\n".join([*_table(lines), "", *_footnotes(measured, systems)]).rstrip()


def _cell(row: Row, series: Series | None) -> str:
    if series is None:
        return "-"
    value = series.median(row.figure)
    if value is None:
        return "failed"
    mark = "*" if _had_fewer_jobs(series) else ""
    return mark + (f"{value:,.0f}" if row.is_rate else f"{value:.2f} ms")


def _verdict(
    results: Results, backend: str, row: Row, target: Target, systems: list[str]
) -> list[str]:
    basis = f" own {target.own_workload}" if target.own_workload else f" {target.peer or ''}"
    wanted = f"{'>=' if row.is_rate else '<='} {target.ratio:g}x{basis}".rstrip()
    ours = [name for name in systems if SYSTEMS[name].is_ours]
    ratios = [_ratio(results, backend, row, target, name) for name in ours]
    known = [ratio for ratio in ratios if ratio is not None]
    if not known or len(known) < len(ratios):
        return ["-", wanted, "-"]
    met = min(known) >= target.ratio if row.is_rate else max(known) <= target.ratio
    return [" / ".join(f"{ratio:.2f}x" for ratio in known), wanted, "yes" if met else "NO"]


def _ratio(results: Results, backend: str, row: Row, target: Target, ours: str) -> float | None:
    def median(system: str, workload: str = row.workload, figure: str = row.figure) -> float | None:
        series = results.find(backend, workload, system)
        return series.median(figure) if series else None

    if target.own_workload:
        basis = median(ours, target.own_workload, "median")
    elif target.peer:
        basis = median(target.peer)
    else:
        peers = [median(system.name) for system in SYSTEMS.values() if not system.is_ours]
        basis = (max if row.is_rate else min)(filter(None, peers), default=None)
    value = median(ours)
    return value / basis if value and basis else None


def _footnotes(measured: list[Series], systems: list[str]) -> Iterator[str]:
    for name in systems:
        fewer = [
            f"{series.jobs:,} of {WORKLOADS[series.workload].jobs:,} in {series.workload}"
            for series in measured
            if series.system == name and _had_fewer_jobs(series)
        ]
        if fewer:
            yield f"* {name} got fewer jobs: {', '.join(fewer)}."
    for name in systems:
        if SYSTEMS[name].caveat:
            yield f"{name} {SYSTEMS[name].caveat}."


def _had_fewer_jobs(series: Series) -> bool:
    return series.jobs < WORKLOADS[series.workload].jobs


def _table(lines: list[list[str]]) -> Iterator[str]:
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in rest)]
    for label, *cells in (lines[0], rule, *lines[1:]):
        padded = (cell.rjust(width) for cell, width in zip(cells, rest, strict=True))
        yield f"| {label.ljust(first)} | {' | '.join(padded)} |"
