from datetime import timedelta

import pytest

from queuety_async import InvalidJob
from queuety_async.backoff import checked, delay_after


@pytest.mark.parametrize(
    ("backoff", "delays"),
    [
        ("exponential", [60, 120, 240, 480, 960, 1920, 3600, 3600]),
        ("linear", [60, 120, 180]),
        ("fixed", [60, 60, 60]),
        ([10, timedelta(minutes=1), 0], [10, 60, 0, 0]),
        (5, [5, 5]),
    ],
)
def test_each_kind_of_backoff_gives_its_delays(backoff, delays):
    backoff = checked("backoff", backoff)
    assert [delay_after(backoff, failed + 1) for failed in range(len(delays))] == delays


def test_exponential_backoff_stays_at_its_cap():
    assert delay_after("exponential", 1_000_000_000) == 3600


@pytest.mark.parametrize("backoff", ["quadratic", [], [-1], ["10"], True, {10, 20}, float("nan")])
def test_a_backoff_that_means_nothing_is_refused(backoff):
    with pytest.raises(InvalidJob, match="backoff must be"):
        checked("backoff", backoff)
