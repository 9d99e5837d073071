"""The soak proves something only if its checker can fail."""

from types import SimpleNamespace

import pytest

from tests.soak.checker import Checker, Row
from tests.soak.faults import Fault


def sent(*ids, **promises):
    return [SimpleNamespace(event="sent", ids=[*ids], **promises)]


def run(job, at, *, turn=1, pid=1, how="returned", **fields):
    start = SimpleNamespace(event="start", job=job, turn=turn, pid=pid, at=at, **fields)
    end = SimpleNamespace(event="end", job=job, how=how, pid=pid, at=at + 1)
    return [start, end] if how else [start]


def row(job, kind="plain", status="completed", parent=None, note=None):
    return Row(job, kind, status, parent, '{"key":7}', None, note)


def problems(journal, rows, *, faults=(), writes=(), unfinished=()):
    return Checker(journal, faults, rows, writes, unfinished).problems


def test_planned_retries_and_the_reruns_of_a_killed_worker_are_no_problem():
    journal = sent(1, 2) + run(1, 0, how="Planned") + run(1, 2, turn=2)
    journal += run(2, 0, pid=9, how=None) + run(2, 5, turn=2)
    checker = Checker(journal, [Fault("SIGKILL", 9, 1, 1)], [row(1), row(2)], [], [])

    assert (checker.problems, checker.repeats, checker.recoveries) == ([], {"SIGKILL": 1}, [4])


@pytest.mark.parametrize(("killed_at", "is_excused"), [(12, True), (14, False)])
def test_outages_put_off_the_time_by_which_an_outcome_is_written(killed_at, is_excused):
    faults = [Fault("database restart", None, *span) for span in ((2, 5), (7, 10))]
    faults.append(Fault("SIGKILL", 1, killed_at, killed_at))
    found = problems(run(1, 0) + run(1, 20, turn=2), [row(1)], faults=faults)
    assert (found == []) == is_excused


@pytest.mark.parametrize(
    "fault",
    [Fault("SIGKILL", 9, 1, 1), Fault("SIGKILL", 1, 60, 60), Fault("database restart", None, 1, 2)],
    ids=["of another process", "long afterwards", "that should have been ridden out"],
)
def test_a_repeat_is_not_excused_by_a_fault(fault):
    (problem,) = problems(run(1, 0) + run(1, 5, turn=2), [row(1)], faults=[fault])
    assert "ran again" in problem


@pytest.mark.parametrize(
    ("journal", "rows", "problem"),
    [
        (sent(1), [], "has no ending"),
        (sent(1), [row(1)], "never returned"),
        (sent(1), [row(1, status="buried", note="KeyError")], "is buried: KeyError"),
        (sent(1), [row(1, "Hopeless", "buried", note="Bury: as planned")], "failed() of job 1"),
        (sent(1), [row(1, status="cancelled")], "nobody cancelled it"),
        (run(1, 0), [row(1, "Keyed")], "with the result None"),
        (sent(1, due=5) + run(1, 4), [row(1)], "started early"),
        (sent(2, after=[1]) + run(1, 0) + run(2, 0.5), [row(1), row(2)], "started early"),
        (run(1, 0, group="a", limit=1) + run(2, 0.5, group="a", limit=1), [], "ran at once"),
        (run(1, 0, tick=3) + run(2, 5, tick=3), [], "enqueued twice"),
        (run(2, 0, line=1) + run(1, 5, line=1), [], "job 2 overtook job 1"),
        (run(1, 0, shares=1, tenant="a") + run(2, 1, shares=1, tenant="b"), [], "waited behind"),
        ([SimpleNamespace(event="collected", items=[7])], [], "the item 7 is in 0 jobs"),
        ([], [Row(1, "Collected", "completed", None, '{"items":[7,7]}', None, None)], "in 2 jobs"),
        ([SimpleNamespace(event="debounced", key=7)], [], "never ran"),
    ],
)
def test_a_broken_promise_is_found(journal, rows, problem):
    assert any(problem in found for found in problems(journal, rows))


@pytest.mark.parametrize(("writes", "is_wrong"), [([], True), ([1], False), ([1, 1], True)])
def test_a_transaction_must_write_exactly_once(writes, is_wrong):
    rows = [row(1, "Transfer"), row(2, parent=1)]
    assert bool(problems(run(1, 0) + run(2, 1), rows, writes=writes)) == is_wrong


@pytest.mark.parametrize(("frozen_at", "is_excused"), [(1, True), (5.5, False)])
def test_a_frozen_worker_may_start_a_job_after_its_replacement(frozen_at, is_excused):
    journal = run(1, 5, pid=1) + run(1, 7, pid=2)
    found = problems(journal, [row(1)], faults=[Fault("SIGSTOP", 2, frozen_at, 7)])
    assert (found == []) == is_excused
