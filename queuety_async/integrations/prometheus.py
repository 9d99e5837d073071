"""Prometheus metrics. They are read from the database at each scrape, so they cost a job nothing,
and any one process reports the whole queue.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product

from anyio import to_thread

from queuety_async.admin.health import KINDS
from queuety_async.admin.records import Concern, Metrics, QueueRecord, WorkerRecord
from queuety_async.errors import StorageUnavailable
from queuety_async.integrations.extras import needs_extra
from queuety_async.integrations.listening import binding
from queuety_async.runtime.meter import METRIC_LABELS, Histogram
from queuety_async.storage.jobs import JobStatus
from queuety_async.transitions.worker_info import ALL_QUEUES

with needs_extra("prometheus"):
    from prometheus_client import CollectorRegistry, Metric, generate_latest, start_http_server
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
    from prometheus_client.registry import Collector

from queuety_async.app import Queuety

__all__ = ["CONTENT_TYPE", "QueueCollector", "render_metrics", "serve_metrics"]

log = logging.getLogger("queuety_async.prometheus")

#: The media type of what `render_metrics` returns.
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# The stored histograms are exact at powers of two. These reach from 4 ms to 68 minutes.
_BOUNDS = [2.0**power for power in range(-8, 13)]
# `rate()` misses a series' first value, so counters are reported at zero before they are needed.
_ZEROS = dict.fromkeys(METRIC_LABELS.values(), 0)
_MAX_UNUSED_PAIRS = 1000


class QueueCollector(Collector):
    """An open app's metrics, for a registry of your own. Collect it from a thread."""

    def __init__(self, app: Queuety) -> None:
        self._app = app

    def describe(self) -> Iterable[Metric]:
        """The metrics' names, so that registering reads no database."""
        return [_up(True), _of_concerns([]), *_of_queues([]), *_of_attempts(None, [])]

    def collect(self) -> Iterable[Metric]:
        """The present figures, or only `queuety_up 0` while the database does not answer."""
        try:
            health = self._app.health().blocking()
            metrics = self._app.metrics(minutes=None).blocking()
        except StorageUnavailable as error:
            log.warning("the metrics could not be read: %s", error.cause)
            return [_up(False)]
        attempts = _of_attempts(metrics, _possible(health.queues, health.workers))
        return [_up(True), _of_concerns(health.concerns), *_of_queues(health.queues), *attempts]


async def render_metrics(app: Queuety) -> bytes:
    """The body of a `/metrics` response, made without blocking the event loop."""
    return await to_thread.run_sync(generate_latest, _registry_of(app))


@contextmanager
def serve_metrics(app: Queuety, port: int, host: str = "127.0.0.1") -> Iterator[int]:
    """Serve an open app's metrics from a thread. It yields the port, which 0 leaves to chance."""
    with binding(host, port):
        server, thread = start_http_server(port, host, _registry_of(app))
    try:
        yield server.server_port
    finally:
        server.shutdown()
        server.server_close()
        thread.join()


def _registry_of(app: Queuety) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(QueueCollector(app))
    return registry


def _up(answered: bool) -> Metric:
    return GaugeMetricFamily("queuety_up", "Whether the database answered.", int(answered))


def _of_concerns(concerns: list[Concern]) -> Metric:
    gauge = GaugeMetricFamily("queuety_concerns", "What needs attention.", labels=["kind"])
    for kind in KINDS:
        gauge.add_metric([kind], sum(concern.kind == kind for concern in concerns))
    return gauge


def _of_queues(queues: list[QueueRecord]) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"queuety_{name}", meaning, labels=["queue", *labels])

    jobs = gauge("jobs", "Jobs in the database.", "status")
    oldest = gauge("oldest_wait_seconds", "Since the earliest ready job fell due.")
    workers = gauge("workers", "Live workers that serve the queue.")
    paused = gauge("paused", "Whether the queue is paused.")
    unserved = gauge("unserved_handlers", "Handlers with pending jobs that no worker can run.")
    for queue in queues:
        for status, count in queue.counts.items():
            if status != JobStatus.FAILED:
                jobs.add_metric([queue.name, status.value], count)
        oldest.add_metric([queue.name], queue.oldest_wait or 0)
        workers.add_metric([queue.name], queue.workers)
        paused.add_metric([queue.name], int(queue.paused))
        unserved.add_metric([queue.name], len(queue.unserved_handlers))
    return [jobs, oldest, workers, paused, unserved]


def _possible(queues: list[QueueRecord], workers: list[WorkerRecord]) -> list[tuple[str, str]]:
    """Return the pairs of queue and handler that the live workers could run."""
    known = [queue.name for queue in queues]
    kinds = {(tuple(w.queues), tuple(w.handlers)) for w in workers if w.alive}
    pairs = {
        (queue, handler)
        for served, handlers in kinds
        for queue in (known if ALL_QUEUES in served else served)
        for handler in handlers
    }
    return sorted(pairs)


def _of_attempts(metrics: Metrics | None, possible: list[tuple[str, str]]) -> list[Metric]:
    labels = ["queue", "handler"]
    attempts = CounterMetricFamily(
        "queuety_attempts", "Attempts, by how they ended.", labels=[*labels, "outcome"]
    )
    run = HistogramMetricFamily("queuety_run_seconds", "How long attempts ran.", labels=labels)
    wait = HistogramMetricFamily(
        "queuety_wait_seconds", "How long jobs were due before they started.", labels=labels
    )
    used = metrics.queue_handlers if metrics else {}
    unused = [(queue, handler) for queue, handler in possible if handler not in used.get(queue, ())]
    for pair, outcome in product(unused[:_MAX_UNUSED_PAIRS], _ZEROS):
        attempts.add_metric([*pair, outcome], 0)
    for queue, handlers in used.items():
        for handler, activity in handlers.items():
            for outcome, count in (_ZEROS | activity.outcomes).items():
                attempts.add_metric([queue, handler, outcome], count)
            run.add_metric([queue, handler], _buckets(activity.run), activity.run.seconds)
            wait.add_metric([queue, handler], _buckets(activity.wait), activity.wait.seconds)
    return [attempts, run, wait]


def _buckets(durations: Histogram) -> list[tuple[str, float]]:
    within = [(str(bound), durations.count_within(bound)) for bound in _BOUNDS]
    return [*within, ("+Inf", durations.count)]
