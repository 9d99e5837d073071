"""What the end of a handler means for its job."""

import logging
import math

from queuety_async.backoff import delay_after
from queuety_async.errors import InvalidJob, JobTimeout
from queuety_async.jobs import codec
from queuety_async.jobs.control import Bury, Snooze
from queuety_async.ledger.outcomes import (
    Completed,
    ErrorText,
    Failed,
    Released,
    Report,
    Snoozed,
    Suspended,
)
from queuety_async.limits.demands import charged_on_failure
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.workflows.driver import StepFailure, Suspension

log = logging.getLogger("queuety_async.jobs")


def completed(attempt: Attempt, value: object) -> Completed:
    outcome = Completed(attempt.row.id, attempt.token)
    if value is not None:
        try:
            limit = attempt.runtime.settings.max_payload_bytes
            outcome.result = codec.encode_value("its result", value, limit)
        except BaseException as error:  # encoding can run users' code
            text = ErrorText.of(error)
            known = isinstance(error, InvalidJob)
            outcome.note = text.message if known else f"its result cannot be stored: {text}"
            _say(logging.WARNING, attempt, f"completed, but {outcome.note}")
    if log.isEnabledFor(logging.DEBUG):
        _say(logging.DEBUG, attempt, "completed")
    return outcome


def cut_short(attempt: Attempt, error: BaseException | None) -> tuple[Report, BaseException | None]:
    """The outcome of an attempt that raised or was interrupted, and the error that it failed of."""
    claim = attempt.id, attempt.token
    if attempt.committed:
        _say(logging.WARNING, attempt, "did not return after its transaction committed", error)
        return Completed(*claim), error if attempt.interruption is None else None
    if attempt.interruption is Interruption.TIMEOUT:
        timeout = JobTimeout(f"the attempt ran past its timeout of {attempt.policy.timeout:g} s")
        return _failed(attempt, timeout.with_traceback(error.__traceback__ if error else None))
    if attempt.interruption is not None or error is None:
        return Released(*claim), None
    error = _decision_in(error) or error
    if isinstance(error, Suspension):
        return Suspended(*claim, error.request), None
    if isinstance(error, Snooze) and hasattr(error, "duration"):  # a subclass may never set it
        _say(logging.DEBUG, attempt, f"snoozes for {error.duration:g} s")
        return Snoozed(*claim, error.duration, error.key), None
    return _failed(attempt, error)


def label(attempt: Attempt, outcome: Report) -> str:
    """The outcome's name in the metrics."""
    if isinstance(outcome, Failed):
        return "buried" if outcome.retry_in is None else "retried"
    if isinstance(outcome, Completed):
        return "completed"
    return "cancelled" if attempt.interruption is Interruption.CANCELLED else "deferred"


def _decision_in(error: BaseException) -> BaseException | None:
    """The `Bury`, or else the longest `Snooze`, if a task group raised nothing else."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Bury | Snooze) else None
    found = [decision for inner in error.exceptions if (decision := _decision_in(inner))]
    if len(found) < len(error.exceptions):
        return None
    return max(found, key=lambda decision: getattr(decision, "duration", math.inf))


def _failed(attempt: Attempt, error: BaseException) -> tuple[Failed, BaseException]:
    policy = attempt.policy
    final = isinstance(error, Bury) or attempt.attempt >= policy.max_attempts
    error, step = (error.error, error.step) if isinstance(error, StepFailure) else (error, None)
    text = ErrorText.of(error)
    retry_in = None if final else delay_after(policy.backoff, max(attempt.attempt, 1))
    fate = "is buried" if retry_in is None else f"will run again in {retry_in:g} s"
    progress = f"attempt {attempt.attempt} of {policy.max_attempts}"
    level = logging.ERROR if final else logging.WARNING
    _say(level, attempt, f"failed {progress} and {fate}: {text}", error if final else None)
    outcome = Failed(
        attempt.id,
        attempt.token,
        text,
        policy.max_attempts,
        retry_in,
        attempt.definition.has_failed_hook,
        charged_on_failure(policy.demands),
        step,
    )
    return outcome, error


def _say(level: int, attempt: Attempt, news: str, error: BaseException | None = None) -> None:
    one_line = news.replace("\n", "\\n")
    fields = attempt.log_fields
    log.log(
        level, "job %d (%s) %s", attempt.id, attempt.handler, one_line, exc_info=error, extra=fields
    )
