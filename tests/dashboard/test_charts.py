from datetime import UTC, datetime, timedelta

from queuety_async import Activity, Histogram, Metrics
from queuety_async.dashboard.charts import charts

START = datetime(2030, 1, 1, tzinfo=UTC)


def charts_of(activities):
    timeline = [(START + timedelta(minutes=n), activity) for n, activity in enumerate(activities)]
    return charts(Metrics(len(timeline) - 1, Activity(), {}, {}, {}, timeline))


def test_bars_are_scaled_to_a_round_axis_and_the_smallest_still_shows():
    chart = charts_of(Activity({"completed": n}) for n in (0, 1, 1500, 2700))["throughput"]
    assert chart.ticks == ["3k", "1.5k", "0"]
    assert [column.heights for column in chart.columns] == [[0], [1], [50], [90]]


def test_a_day_has_few_columns_and_each_is_still_a_rate_per_minute():
    chart = charts_of(Activity({"retried": 5, "buried": 1}) for _ in range(1441))["failures"]
    assert len(chart.columns) < 80
    assert {column.reading for column in chart.columns} == {"6 a minute, 1 buried"}


def test_a_wait_of_days_fits_its_axis():
    (column,) = charts_of([Activity(wait=Histogram.of([500_000]))])["wait"].columns
    assert 50 < max(column.heights) <= 100


def test_a_quiet_period_is_empty():
    assert all(chart.is_empty for chart in charts_of([Activity()] * 61).values())
