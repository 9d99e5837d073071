"""OpenTelemetry spans for dispatches and attempts, after its conventions for messaging."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from queuety_async.definitions.outcome import Outcome, OutcomeKind
from queuety_async.dispatch.pending import MAX_META_VALUE, PendingJob
from queuety_async.integrations.extras import needs_extra
from queuety_async.jobs.middleware import CallNext, Middleware
from queuety_async.jobs.running import RunningJob
from queuety_async.transitions.reports import ErrorText

with needs_extra("otel"):
    from opentelemetry import context, propagate, trace
    from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider

__all__ = ["Tracing"]

# Keeps the propagators' fields apart from the application's own labels.
_META_PREFIX = "otel."


class Tracing(Middleware):
    """Put it first in `Queuety(middleware=[...])`, in producers and in workers.

    An attempt's span links to its dispatch's, and is also its child unless `same_trace` is false.
    """

    def __init__(
        self, tracer_provider: TracerProvider | None = None, *, same_trace: bool = True
    ) -> None:
        self._tracer = trace.get_tracer("queuety_async", tracer_provider=tracer_provider)
        self._same_trace = same_trace
        self._span: ContextVar[Span] = ContextVar("queuety_span")

    def dispatching(self, pending: PendingJob[Any]) -> AbstractContextManager[None]:
        """A `send` span, whose context goes into the job's meta."""
        return self._sending(pending)

    async def handle(self, job: RunningJob, call_next: CallNext) -> object:
        """A `process` span, which is current while the attempt runs."""
        span, sent = self._start_processing(job)
        self._span.set(span)
        token = context.attach(trace.set_span_in_context(span, sent))
        try:
            return await call_next(job)
        finally:
            context.detach(token)

    def finished(self, job: RunningJob, outcome: Outcome) -> None:
        """End the `process` span. An attempt whose payload did not load gets one here."""
        span = self._span.get(None) or self._start_processing(job)[0]
        failed = outcome.kind in (OutcomeKind.RETRIED, OutcomeKind.BURIED)
        span.set_attribute("messaging.queuety.outcome", "failed" if failed else outcome.kind.value)
        if failed and outcome.error is not None:
            _mark_failed(span, outcome.error)
        span.end()

    def _start_processing(self, job: RunningJob) -> tuple[Span, context.Context]:
        carrier = {
            key.removeprefix(_META_PREFIX): value
            for key, value in job.meta.items()
            if key.startswith(_META_PREFIX)
        }
        sent = propagate.extract(carrier)
        sender = trace.get_current_span(sent).get_span_context()
        span = self._tracer.start_span(
            f"process {job.queue}",
            sent if self._same_trace else context.Context(),
            SpanKind.CONSUMER,
            _attributes("process", job.queue, job.handler)
            | {"messaging.message.id": str(job.id), "messaging.queuety.attempt": job.attempt},
            [Link(sender)] if sender.is_valid else [],
        )
        return span, sent

    @contextmanager
    def _sending(self, pending: PendingJob[Any]) -> Iterator[None]:
        # A batch has many of these open at once, so none of them becomes the current span.
        span = self._tracer.start_span(
            f"send {pending.queue}",
            kind=SpanKind.PRODUCER,
            attributes=_attributes("send", pending.queue, pending.handler),
        )
        try:
            carrier: dict[str, str] = {}
            propagate.inject(carrier, trace.set_span_in_context(span))
            # Baggage comes from callers, and too much of it must not cost them their job.
            fitting = {key: text for key, text in carrier.items() if len(text) <= MAX_META_VALUE}
            pending.with_meta(**{_META_PREFIX + key: text for key, text in fitting.items()})
            yield
        except Exception as error:
            # The caller gets the error itself, and a batch would repeat its text for every job.
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()


def _attributes(operation: str, queue: str, handler: str) -> dict[str, str | int]:
    return {
        "messaging.system": "queuety",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "messaging.queuety.handler": handler,
    }


def _mark_failed(span: Span, error: BaseException) -> None:
    # Unlike `record_exception`, this is bounded, and survives an error whose `__str__` raises.
    text = ErrorText.of(error)
    span.set_attribute("error.type", text.type)
    span.set_status(StatusCode.ERROR, text.message)
    span.add_event(
        "exception",
        {
            "exception.type": text.type,
            "exception.message": text.message,
            "exception.stacktrace": text.traceback,
        },
    )
