"""A bookmark spares claims the dead rows, and hides no job for long."""

import pytest

from queuety_async.storage.jobs import Claim, ClaimedJob
from queuety_async.worker.bookmark import LONGEST_LIFE, SHORTEST_LIFE, Bookmark


def begin(bookmark, token, now=0):
    claim = Claim(1, 0, token, 10, ["q"], [])
    bookmark.begin_claim(claim, now)
    return claim


def jobs(*ids, key=None):
    return [ClaimedJob(id, "h", "q", 0, "{}", fair_key=key) for id in ids]


def after_a_claim_of(claimed, took=0):
    bookmark = Bookmark()
    bookmark.end_claim(begin(bookmark, 1), claimed, 0, took)
    return bookmark


def test_a_claim_goes_on_after_the_last_job_of_each_key():
    bookmark = after_a_claim_of([*jobs(3, 4), *jobs(8, 9, key="a")])
    assert begin(bookmark, 2).bookmark == ("q", 0, {"": 4, "a": 9})


def test_after_a_claim_that_found_too_few_the_next_reads_from_the_beginning():
    bookmark = after_a_claim_of(jobs(7))
    bookmark.end_claim(begin(bookmark, 2), [], 0, 0)
    assert begin(bookmark, 3).bookmark is None


@pytest.mark.parametrize(("took", "life"), [(0, SHORTEST_LIFE), (0.05, 0.5), (1, LONGEST_LIFE)])
def test_it_lasts_longer_when_reading_from_the_beginning_is_slow(took, life):
    bookmark = after_a_claim_of(jobs(7), took)
    assert begin(bookmark, 2, life * 0.99).bookmark is not None
    assert begin(bookmark, 3, life * 1.01).bookmark is None


def test_it_goes_back_only_as_far_as_the_job_that_became_ready():
    bookmark = after_a_claim_of([*jobs(3), *jobs(90, key="a")])
    bookmark.rewind(50)
    assert begin(bookmark, 2).bookmark == ("q", 0, {"": 3, "a": 49})


def test_a_claim_under_way_does_not_move_it_past_a_job_that_became_ready_meanwhile():
    bookmark = after_a_claim_of(jobs(90))
    slow = begin(bookmark, 2)
    bookmark.rewind(50)
    bookmark.rewind(60)
    bookmark.end_claim(slow, jobs(100), 0, 0)
    assert begin(bookmark, 3).bookmark == ("q", 0, {"": 49})
