"""For tests: `app.testing()`'s queue, and in `conformance` the suite for a backend."""

from queuety_async.testing.queue import TestQueue

__all__ = ["TestQueue"]
