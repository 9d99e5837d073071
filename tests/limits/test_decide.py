from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuety_async.limits import demands
from queuety_async.limits.decide import Applicant, decide
from queuety_async.limits.demands import Demand

LIMITS = {"a": 1, "b": 4, "c": 7}


def admitted(used, *applicants):
    return sorted(id for id, refusal in decide(used, applicants).items() if refusal is None)


def test_higher_priority_goes_first_and_then_age():
    slot = [Demand("g", 2)]
    applicants = Applicant(2, 0, slot), Applicant(3, 1, slot), Applicant(1, 0, slot)
    assert admitted({}, *applicants) == [1, 3]


def test_units_in_use_count():
    assert admitted({"g": 1}, *(Applicant(id, 0, [Demand("g", 2)]) for id in (1, 2))) == [1]


def test_a_job_refused_at_one_gate_takes_nothing_at_its_others():
    free, full = Demand("free", 1), Demand("full", 1)
    refusals = decide({"full": 1}, [Applicant(1, 0, [free, full]), Applicant(2, 0, [free])])
    assert refusals == {1: full, 2: None}


def test_a_refused_heavy_job_keeps_later_light_ones_out_but_not_earlier_ones():
    light, heavy = [Demand("g", 10, 1)], [Demand("g", 10, 8)]
    applicants = Applicant(1, 0, light), Applicant(2, 0, heavy), Applicant(3, 0, light)
    assert admitted({"g": 4}, *applicants) == [1]


def test_a_demand_for_no_units_passes_any_gate_that_is_not_full():
    applicants = [Applicant(id, 0, [Demand("g", 2, 0)]) for id in (1, 2, 3)]
    assert admitted({"g": 1}, *applicants) == [1, 2, 3]
    assert admitted({"g": 2}, *applicants) == []


def test_of_two_limits_on_one_gate_the_stricter_binds():
    assert demands.strictest([Demand("g", 5), Demand("g", 2), Demand("g", 3)]) == (Demand("g", 2),)


@pytest.mark.parametrize("need", [None, "", "x/y", "-1/3"])
def test_a_damaged_need_lets_its_job_through_to_be_judged_again(need):
    assert admitted({"g": 99}, Applicant(1, 0, [Demand.remembered("g", need)])) == [1]


wants = st.dictionaries(st.sampled_from([*LIMITS]), st.integers(1, 7)).map(
    lambda units: [Demand(g, LIMITS[g], min(n, LIMITS[g])) for g, n in units.items()]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    st.fixed_dictionaries({gate: st.integers(0, limit) for gate, limit in LIMITS.items()}),
    st.lists(st.tuples(st.integers(0, 3), wants), min_size=1, max_size=8),
)
def test_no_limit_is_passed_the_best_job_gets_in_if_it_fits_and_order_is_irrelevant(used, jobs):
    applicants = [Applicant(id, priority, asks) for id, (priority, asks) in enumerate(jobs)]
    refusals = decide(used, applicants)

    taken = Counter(used)
    for applicant in applicants:
        if refusals[applicant.id] is None:
            taken.update({demand.gate: demand.units for demand in applicant.demands})
    assert all(taken[gate] <= limit for gate, limit in LIMITS.items())
    best = min(applicants, key=lambda applicant: (-applicant.priority, applicant.id))
    fits = all(used[demand.gate] + demand.units <= demand.limit for demand in best.demands)
    assert (refusals[best.id] is None) == fits
    assert decide(used, reversed(applicants)) == refusals
