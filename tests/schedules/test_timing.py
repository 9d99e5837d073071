from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from queuety_async import InvalidJob, Queuety
from queuety_async.definitions.timing import Timing

BERLIN = ZoneInfo("Europe/Berlin")


def ticks(cron, since, count):
    timing, moment = Timing.checked(cron, None, BERLIN), datetime.fromisoformat(since).timestamp()
    moments = [moment := timing.next_after(moment) for _ in range(count)]
    return [datetime.fromtimestamp(m, BERLIN).strftime("%d %H:%M%z")[:-2] for m in moments]


def test_a_time_that_spring_skips_runs_once_just_after_the_change():
    assert ticks("30 2 * * *", "2031-03-29T12:00Z", 2) == ["30 03:00+02", "31 02:30+02"]


def test_a_time_that_autumn_repeats_runs_once():
    assert ticks("30 2 * * *", "2031-10-25T12:00Z", 2) == ["26 02:30+02", "27 02:30+01"]
    assert ticks("30 2 * * *", "2031-10-26T02:10+01:00", 1) == ["27 02:30+01"]


def test_a_wildcard_hour_follows_real_time_through_both_changes():
    assert ticks("30 * * * *", "2031-03-30T01:00+01:00", 2) == ["30 01:30+01", "30 03:30+02"]
    assert ticks("*/30 * * * *", "2031-10-26T02:10+02:00", 4) == [
        "26 02:30+02",
        "26 02:00+01",
        "26 02:30+01",
        "26 03:00+01",
    ]


@pytest.mark.parametrize(
    ("alias", "first"),
    [("@hourly", "15 13:00"), ("@daily", "16 00:00"), ("@WEEKLY", "19 00:00"), ("@monthly", "01 ")],
)
def test_aliases(alias, first):
    assert ticks(alias, "2031-01-15T12:00+01:00", 1)[0].startswith(first)


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * mon-sun", ["16", "17", "18"]),
        ("0 0 * * SAT-SUN", ["18", "19", "25"]),
        ("0 0 * * sun-sun", ["19", "26", "02"]),
        ("0 0 20 * fri", ["17", "20", "24"]),
    ],
)
def test_weekdays(cron, days):
    assert [tick[:2] for tick in ticks(cron, "2031-01-15T12:00+01:00", 3)] == days


def test_an_interval_that_floats_cannot_hold_exactly_still_ticks_once_each_time():
    timing, moment = Timing.checked(None, 0.1, "UTC"), 1_900_000_000
    for _ in range(1000):
        moment = timing.next_after(moment)
    assert moment == pytest.approx(1_900_000_100, abs=0.01)


def test_the_latest_tick_is_found_after_years():
    timing = Timing.checked("* * * * *", None, "UTC")
    assert timing.latest(0, 1_900_000_030) == 1_900_000_020
    assert timing.latest(1_900_000_020, 1_900_000_030) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either cron= or every="),
        ({"cron": "@daily", "every": 1}, "either cron= or every="),
        ({"cron": "* * * * * *"}, "five fields"),
        ({"cron": "@reboot"}, "five fields"),
        ({"cron": "61 * * * *"}, "not valid: bad minute"),
        ({"cron": "*/0 * * * *"}, "not valid"),
        ({"cron": "0 0 30 2 *"}, "not valid|never comes"),
        ({"every": 0}, "at least"),
        ({"every": "5m"}, "seconds or a timedelta"),
        ({"every": 1, "tz": "Mars/Olympus"}, "must name a zone"),
        ({"every": 1, "overlap": "queue"}, "'allow' or 'skip'"),
        ({"every": 1, "queue": "a,b"}, "queue cannot"),
        ({"every": 1, "payload": {"set": {1}}}, "set"),
        ({"every": 1, "name": "taken"}, "already a schedule"),
    ],
)
def test_a_bad_schedule_is_refused_where_it_is_declared(arguments, message):
    app = Queuety()
    app.schedule("taken", every=1)
    with pytest.raises(InvalidJob, match=message):
        app.schedule("job", **arguments)
