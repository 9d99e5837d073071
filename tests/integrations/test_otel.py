import asyncio
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from queuety_async import Bury, Job, JobNotFound, Snooze, Workflow
from queuety_async.integrations.otel import Tracing

OUTCOME = "messaging.queuety.outcome"


class Recorder:
    """One process's SDK."""

    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span

    def named(self, start):
        return [span for span in self.exporter.get_finished_spans() if span.name.startswith(start)]


@pytest.fixture
def spans():
    return Recorder()


@pytest.fixture
async def app(database, spans):
    async with database.app(middleware=[Tracing(spans.provider)], shutdown_grace=0) as app:
        yield app


@dataclass
class Step(Job):
    fails: bool = False

    async def handle(self):
        if self.fails:
            raise Bury("no")


@dataclass
class Flow(Workflow):
    fails: bool = False

    async def handle(self):
        await self.run(Step(self.fails))


@contextmanager
def carrying(**entries):
    carried = None
    for name, value in entries.items():
        carried = baggage.set_baggage(name, value, carried)
    token = context.attach(carried)
    yield
    context.detach(token)


async def test_a_trace_runs_from_the_request_through_the_database_into_the_handler(
    app, database, spans
):
    remote = Recorder()
    worker = database.app(middleware=[Tracing(remote.provider)])

    @worker.handler("resize")
    def resize(payload):
        with remote.span("query"):
            return baggage.get_baggage("tenant")

    with carrying(tenant="acme"), spans.span("request") as request:
        job_id = await app.dispatch("resize").on_queue("media")
    await worker.flush()

    (send,), (process,), (query,) = spans.named("send"), *map(remote.named, ("process", "query"))
    assert (send.name, send.kind) == ("send media", SpanKind.PRODUCER)
    assert (process.name, process.kind) == ("process media", SpanKind.CONSUMER)
    assert send.parent == request.get_span_context()
    assert process.parent.span_id == process.links[0].context.span_id == send.context.span_id
    assert query.parent == process.context
    assert query.context.trace_id == send.context.trace_id
    assert dict(process.attributes) == {
        "messaging.system": "queuety",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "media",
        "messaging.message.id": str(job_id),
        "messaging.queuety.handler": "resize",
        "messaging.queuety.attempt": 1,
        OUTCOME: "completed",
    }
    assert await app.result(job_id) == "acme"


async def test_an_attempt_can_start_a_trace_of_its_own(sqlite_database, spans):
    async with sqlite_database.app(middleware=[Tracing(spans.provider, same_trace=False)]) as app:
        await app.dispatch(Step())
        await app.flush()
    (send,), (process,) = spans.named("send"), spans.named("process")
    assert process.parent is None
    assert process.links[0].context.span_id == send.context.span_id


async def test_the_sends_of_a_batch_are_siblings_and_each_has_its_own_attempt(app, spans):
    with spans.span("request") as request:
        await app.batch([Step(), Step(), Step()])
        assert trace.get_current_span() is request
    await app.flush()
    sends = spans.named("send")
    assert [send.parent for send in sends] == [request.get_span_context()] * 3
    assert {p.parent.span_id for p in spans.named("process")} == {s.context.span_id for s in sends}


async def test_a_job_from_a_job_hangs_under_that_attempt(app, spans):
    @app.handler("parent")
    async def parent(payload):
        await app.dispatch(Step()).on_queue("children")

    await app.dispatch("parent")
    await app.flush()
    (send,) = spans.named("send children")
    assert send.parent == spans.named("process default")[0].context
    assert spans.named("process children")[0].parent.span_id == send.context.span_id


async def test_a_job_from_an_untraced_producer_starts_a_trace(app, database, spans):
    async with database.app() as producer:
        job_id = await producer.dispatch(Step())
        await producer.dispatch(Step()).with_meta(**{"otel.traceparent": "nonsense"})
    with spans.span("whatever started the worker"):
        await app.flush()
    assert [(span.parent, span.links) for span in spans.named("process")] == [(None, ())] * 2
    assert (await app.get(job_id)).meta == {}


@pytest.mark.parametrize("error", [ValueError("bad"), SystemExit(3), asyncio.CancelledError()])
async def test_each_failed_attempt_is_an_error_span(app, spans, error):
    @app.handler("fail", max_attempts=2, backoff=[0])
    async def fail(payload):
        raise error

    await app.dispatch("fail")
    await app.flush(wait=True)
    attempts = spans.named("process")
    assert [span.attributes["messaging.queuety.attempt"] for span in attempts] == [1, 2]
    for span in attempts:
        assert span.status.status_code is StatusCode.ERROR
        assert span.attributes["error.type"] == type(error).__name__
        assert "raise error" in span.events[0].attributes["exception.stacktrace"]


async def test_an_error_that_cannot_be_printed_still_ends_its_span_and_stays_the_jobs(app, spans):
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError

    @app.handler("fail")
    async def fail(payload):
        raise Mute

    job_id = await app.dispatch("fail")
    await app.flush()
    assert spans.named("process")[0].status.status_code is StatusCode.ERROR
    assert (await app.get(job_id)).errors[0].type.endswith("Mute")


async def test_a_timeout_is_an_error_but_a_cancellation_or_a_stop_is_not(app, spans):
    started = asyncio.Queue()

    @app.handler("hang")
    async def hang(payload):
        started.put_nowait(None)
        await asyncio.Event().wait()

    await app.dispatch("hang").timeout(0.01)
    await app.flush()
    await started.get()
    async with app.worker(concurrency=1):
        cancelled, _ = await app.batch([app.dispatch("hang"), app.dispatch("hang")])
        await started.get()
        await app.cancel(cancelled)
        await started.get()
    ends = [(s.attributes[OUTCOME], s.attributes.get("error.type")) for s in spans.named("process")]
    assert ends == [("failed", "JobTimeout"), ("cancelled", None), ("interrupted", None)]


async def test_a_snooze_is_no_error(app, spans):
    @app.handler("later")
    async def later(payload):
        raise Snooze(600)

    await app.dispatch("later")
    await app.flush()
    (span,) = spans.named("process")
    assert (span.attributes[OUTCOME], span.status.status_code) == ("snoozed", StatusCode.UNSET)


async def test_a_workflow_is_one_trace_and_its_suspension_is_no_error(app, spans):
    await app.dispatch(Flow())
    await app.flush()
    attempts, every = spans.named("process"), spans.named("")
    assert [span.attributes[OUTCOME] for span in attempts] == ["suspended", *["completed"] * 2]
    assert len(spans.named("send")) == 2
    assert {span.status.status_code for span in every} == {StatusCode.UNSET}
    assert len({span.context.trace_id for span in every}) == 1


async def test_a_workflow_fails_of_its_steps_error(app, spans):
    await app.dispatch(Flow(fails=True))
    await app.flush()
    errors = [span.attributes.get("error.type") for span in spans.named("process")]
    assert errors == [None, "Bury", "JobFailed"]


async def test_a_refused_dispatch_is_an_error_span(app, spans):
    with pytest.raises(JobNotFound):
        await app.dispatch(Step()).after(404)
    (send,) = spans.named("send")
    assert send.status.status_code is StatusCode.ERROR
    assert send.attributes["error.type"] == "JobNotFound"


async def test_tracing_spares_the_applications_labels_and_survives_too_much_baggage(app):
    with carrying(a="x" * 3000, b="y" * 3000):
        job_id = await app.dispatch(Step()).with_meta(baggage="two cases")
    meta = (await app.get(job_id)).meta
    assert meta.keys() == {"baggage", "otel.traceparent"}
    assert meta["baggage"] == "two cases"


async def test_a_blocking_dispatch_keeps_its_threads_trace(app, spans):
    def view():
        with spans.span("request") as request:
            app.dispatch(Step()).blocking()
        return request.get_span_context()

    assert await asyncio.to_thread(view) == spans.named("send")[0].parent


async def test_a_snooze_from_a_task_group_is_traced_as_a_snooze(app, spans):
    async def snooze():
        raise Snooze(60)

    @app.handler("group")
    async def group(payload):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(snooze())

    await app.dispatch("group")
    await app.flush()
    (span,) = spans.named("process")
    assert (span.attributes[OUTCOME], span.status.status_code) == ("snoozed", StatusCode.UNSET)
