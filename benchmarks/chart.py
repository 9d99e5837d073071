"""The drain at concurrency 100 as an SVG bar chart, for the page on performance."""

from benchmarks.results import Results
from benchmarks.systems import BACKENDS, SYSTEMS

_WORKLOAD = "drain-100"
_NAMES = {
    "ours-class": "queuety-async",
    "celery": "celery (Redis)",
    "streaq": "streaq (Redis)",
    "postgres": "Postgres",
    "sqlite": "SQLite",
}
_WIDTH, _LABELS, _LONGEST_BAR, _ROW = 640, 130, 430, 26


def render(results: Results) -> str:
    rates = {
        (series.backend, series.system): rate
        for series in results.series
        if series.workload == _WORKLOAD and series.system != "ours-handler"
        if (rate := series.median("rate"))
    }
    scale = _LONGEST_BAR / max(rates.values(), default=1)
    shapes, y = [], 6
    for backend in BACKENDS:
        bars = sorted(((rate, name) for (of, name), rate in rates.items() if of == backend))
        title = f"{_NAMES[backend]}: jobs a second, with 100 held"
        shapes.append(f'<text x="12" y="{(y := y + _ROW)}" font-weight="600">{title}</text>')
        for rate, name in reversed(bars):
            y, length = y + _ROW, rate * scale
            label = _NAMES.get(name, name)
            colour = "#2563eb" if SYSTEMS[name].is_ours else "#9ca3af"
            shapes += (
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{label}</text>',
                f'<rect x="{_LABELS}" y="{y - 14}" width="{length:.0f}" height="18" '
                f'fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6:.0f}" y="{y}">{rate:,.0f}</text>',
            )
        y += _ROW // 2
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 6}" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#111827">'
    )
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, background, *shapes, "</svg>\n"])
