"""The storage protocol's behaviour, as tests that any backend can run with pytest-asyncio.

Subclass `StorageConformance` under a name that pytest collects, and provide a fixture `storage`
that yields an empty, migrated `Storage`.
"""

from queuety_async.testing.conformance.admissions import Admitting
from queuety_async.testing.conformance.claims import Claims
from queuety_async.testing.conformance.flow import Flow
from queuety_async.testing.conformance.inserts import Inserts
from queuety_async.testing.conformance.moves import Moves
from queuety_async.testing.conformance.searches import Searches
from queuety_async.testing.conformance.steps import Steps
from queuety_async.testing.conformance.transactions import Transactions

__all__ = ["StorageConformance"]


class StorageConformance(Flow, Searches, Steps, Inserts, Claims, Admitting, Moves, Transactions):
    """Every test of the suite."""
