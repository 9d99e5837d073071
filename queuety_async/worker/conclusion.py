"""What the end of a handler means: one outcome, and the report that stores it."""

import asyncio
import inspect
import logging
import math

from queuety_async.backoff import delay_after
from queuety_async.definitions.control import Bury, Snooze, Unfit
from queuety_async.definitions.options import read_options_leniently
from queuety_async.definitions.outcome import Outcome, OutcomeKind
from queuety_async.definitions.results import NEVER_RETURNED
from queuety_async.errors import InvalidJob, JobTimeout
from queuety_async.limits.demands import charged_on_failure, has_rate_key
from queuety_async.storage.records import Step
from queuety_async.transitions.reports import (
    Completed,
    Declined,
    ErrorText,
    Failed,
    Released,
    Report,
    Snoozed,
    Suspended,
)
from queuety_async.worker.attempt import Attempt, Interruption
from queuety_async.workflows.host import Compensated, Interrupted, StepFailure, Suspension

log = logging.getLogger("queuety_async.jobs")

Conclusion = tuple[Outcome, Report]

_COMPLETED = Outcome(OutcomeKind.COMPLETED)
_OBSERVER_TIMEOUT = 10


def conclude(attempt: Attempt, value: object, error: BaseException | None) -> Conclusion:
    if error is None and (attempt.interruption is None or attempt.committed):
        return _returned(attempt, value)
    claim = attempt.id, attempt.token
    if attempt.committed:
        _say(logging.WARNING, attempt, "did not return after its transaction committed", error)
        own_error = error if attempt.interruption is None else None
        return Outcome(OutcomeKind.COMPLETED, own_error), Completed(*claim, None, NEVER_RETURNED)
    if attempt.interruption is Interruption.TIMEOUT:
        return _failed(attempt, timeout_of(attempt, error))
    if attempt.interruption is Interruption.CANCELLED:
        return Outcome(OutcomeKind.CANCELLED), Released(*claim)
    if attempt.interruption is not None or error is None or isinstance(error, Interrupted):
        return Outcome(OutcomeKind.INTERRUPTED), Released(*claim)
    error = decision_in(error) or error
    if isinstance(error, Suspension):
        return Outcome(OutcomeKind.SUSPENDED), Suspended(*claim, error.request)
    if isinstance(error, Compensated):
        return Outcome(OutcomeKind.CANCELLED), Completed(*claim, is_workflow=True)
    if isinstance(error, Unfit):
        return Outcome(OutcomeKind.SUSPENDED), Declined(*claim, error.wanted)
    if isinstance(error, Snooze) and hasattr(error, "duration"):  # a subclass may never set it
        return _snoozed(attempt, error)
    return _failed(attempt, error, final=isinstance(error, Bury))


async def tell_observers(attempt: Attempt, outcome: Outcome) -> None:
    """Call each middleware's `finished`. The outcome stands, whatever they do."""
    for layer in attempt.policy.observers:
        try:
            if inspect.isawaitable(call := layer.finished(attempt, outcome)):
                async with asyncio.timeout(_OBSERVER_TIMEOUT):
                    await call
        except BaseException as error:
            _say(
                logging.ERROR, attempt, f"ended, and {type(layer).__name__}.finished raised", error
            )


def timeout_of(attempt: Attempt, error: BaseException | None) -> JobTimeout:
    timeout = JobTimeout(f"the attempt ran past its timeout of {attempt.policy.timeout:g} s")
    return timeout.with_traceback(error.__traceback__ if error else None)


def log_failed_step(attempt: Attempt, step: Step, text: ErrorText, error: BaseException) -> None:
    news = f"failed step {step.number + 1} ({step.name}) for good at try {attempt.attempt}: {text}"
    _say(logging.ERROR, attempt, news, error)


def _returned(attempt: Attempt, value: object) -> Conclusion:
    report = Completed(attempt.row.id, attempt.token, None, None, attempt.in_workflow)
    if value is not None:
        try:
            limit = attempt.runtime.settings.max_payload_bytes
            report.result = attempt.definition.results.dump(value, limit)
        except BaseException as error:  # encoding can run users' code
            text = ErrorText.of(error)
            known = isinstance(error, InvalidJob)
            report.note = text.message if known else f"its result cannot be stored: {text}"
            if read_options_leniently(attempt.row.options).step and not attempt.committed:
                # Its workflow needs the result, and another attempt would only repeat its effects.
                return _failed(attempt, InvalidJob(report.note), final=True)
            _say(logging.WARNING, attempt, f"completed, but {report.note}")
    if log.isEnabledFor(logging.DEBUG):
        _say(logging.DEBUG, attempt, "completed")
    return _COMPLETED, report


def _snoozed(attempt: Attempt, snooze: Snooze) -> Conclusion:
    if snooze.key is not None and not has_rate_key(attempt.policy.demands, snooze.key):
        refusal = InvalidJob(
            f"Snooze(key={snooze.key!r}) holds the jobs whose rate limit has that key, and this "
            f"job is not one: give it rate_limit = (max, window, {snooze.key!r}), or drop the key"
        )
        refusal.__cause__ = snooze
        return _failed(attempt, refusal)
    _say(logging.DEBUG, attempt, f"snoozes for {snooze.duration:g} s")
    report = Snoozed(attempt.id, attempt.token, snooze.duration, snooze.key)
    return Outcome(OutcomeKind.SNOOZED), report


def decision_in(error: BaseException) -> BaseException | None:
    """Return the `Bury`, or else the longest `Snooze`, if a task group raised nothing else."""
    if not isinstance(error, BaseExceptionGroup):
        return error if isinstance(error, Bury | Snooze) else None
    found = [decision for inner in error.exceptions if (decision := decision_in(inner))]
    if len(found) < len(error.exceptions):
        return None
    return max(found, key=lambda decision: getattr(decision, "duration", math.inf))


def _failed(attempt: Attempt, error: BaseException, *, final: bool = False) -> Conclusion:
    policy = attempt.policy
    final = final or attempt.attempt >= policy.max_attempts
    error, step = (error.error, error.step) if isinstance(error, StepFailure) else (error, None)
    text = ErrorText.of(error)
    retry_in = None if final else delay_after(policy.backoff, max(attempt.attempt, 1))
    fate = "is buried" if retry_in is None else f"will run again in {retry_in:g} s"
    progress = f"attempt {attempt.attempt} of {policy.max_attempts}"
    level = logging.ERROR if final else logging.WARNING
    _say(level, attempt, f"failed {progress} and {fate}: {text}", error if final else None)
    report = Failed(
        attempt.id,
        attempt.token,
        text,
        policy.max_attempts,
        retry_in,
        attempt.definition.has_failed_hook,
        charged_on_failure(policy.demands),
        step,
    )
    return Outcome(OutcomeKind.BURIED if final else OutcomeKind.RETRIED, error), report


def _say(level: int, attempt: Attempt, news: str, error: BaseException | None = None) -> None:
    one_line = news.replace("\n", "\\n")
    fields = attempt.log_fields
    log.log(
        level, "job %d (%s) %s", attempt.id, attempt.handler, one_line, exc_info=error, extra=fields
    )
