"""Reading the errors that are kept for a job."""

from collections.abc import Collection

from queuety_async import values
from queuety_async.errors import AttemptError
from queuety_async.storage.protocol import Transaction
from queuety_async.storage.records import Failure, among


def attempt_error(failure: Failure) -> AttemptError:
    at = values.instant(failure.at)
    return AttemptError(failure.attempt, at, failure.type, failure.message, failure.traceback)


async def last_failures(tx: Transaction, ids: Collection[int]) -> dict[int, Failure]:
    failures = await tx.find(Failure, among("job_id", ids)) if ids else []
    return {
        failure.job_id: failure for failure in sorted(failures, key=lambda f: (f.at, f.attempt))
    }
