"""The order in which fair keys take turns in a line."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest


def in_turns(jobs: Iterable[tuple[int, str]], last_key: str) -> list[tuple[int, str]]:
    """Order (id, key) pairs: the oldest of each key, then the next of each, and so on.

    Keys go in descending order, and the round goes on from the one after `last_key`.
    """
    by_key: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for job in sorted(jobs):
        by_key[job[1]].append(job)
    keys = sorted(by_key, key=lambda key: (key < last_key, key), reverse=True)
    return [job for jobs in zip_longest(*map(by_key.__getitem__, keys)) for job in jobs if job]
