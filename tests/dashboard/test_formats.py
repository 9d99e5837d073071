import json
from dataclasses import dataclass
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety_async.dashboard import formats

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def shown(value):
    return "".join(text for _, text in formats.excerpt(value).tokens)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "<1 ms"),
        (0.0123, "12 ms"),
        (0.9999, "1 s"),
        (1.54, "1.5 s"),
        (59.7, "1 min"),
        (61, "1 min 1 s"),
        (3601, "1 h"),
        (90_000, "1 day 1 h"),
        (259_197, "3 days"),
    ],
)
def test_a_duration_has_two_units_at_most(seconds, text):
    assert formats.duration(seconds) == text


def test_numbers_never_have_exponents():
    numbers = [formats.number(value) for value in (0, 0.00002, 1 / 3, 99.999, 1234567)]
    assert numbers == ["0", "0", "0.33", "100", "1,234,567"]


def test_a_rare_failure_is_not_rounded_to_none():
    assert [formats.percent(share) for share in (0, 1e-6, 0.125)] == ["0%", "<0.1%", "12.5%"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(JSON)
def test_highlighting_loses_nothing(value):
    assert json.loads(shown(value)) == value


def test_a_typed_result_is_shown_as_its_json():
    @dataclass
    class Invoice:
        due: date

    assert json.loads(shown({date(2030, 1, 1): Invoice(date(2030, 1, 2))})) == {
        "2030-01-01": {"due": "2030-01-02"}
    }


@pytest.mark.parametrize("huge", ["x" * 10**6, '"' * 10**6, [0] * 10**5], ids=range(3))
def test_an_excerpt_is_bounded(huge):
    assert formats.excerpt(huge).is_cut
    assert len(shown(huge)) == formats.MAX_SHOWN
