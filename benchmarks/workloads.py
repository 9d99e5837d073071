"""The workloads, written once against `Adapter`. Each gives its figures by name."""

import asyncio
import json
import random
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.adapters.base import Adapter, Payload
from benchmarks.starts import starts

Figures = dict[str, float]

BATCH = 1000
ENQUEUE_SECONDS = 0.6
WARM_UP_SECONDS = 0.1
WARM_UP_JOBS = 10
SETTLE_SECONDS = 0.2
LAG_TICK_SECONDS = 0.001


@dataclass(frozen=True)
class Trial:
    system: str
    adapter: Adapter
    jobs: int


def payload(number: int) -> Payload:
    return {"user_id": number, "email": f"user{number}@example.com", "subject": "Welcome aboard"}


async def drain(trial: Trial, concurrency: int) -> Figures:
    await _fill(trial)
    return {"rate": trial.jobs / await _time_drain(trial, concurrency)}


async def loop_lag(trial: Trial) -> Figures:
    """How late a short timer fires during a drain: what a web request would have to wait."""
    lags: list[float] = []

    async def tick() -> None:
        while True:
            due = time.monotonic() + LAG_TICK_SECONDS
            await asyncio.sleep(LAG_TICK_SECONDS)
            lags.append(time.monotonic() - due)

    await _fill(trial)
    ticker = asyncio.create_task(tick())
    await _time_drain(trial, concurrency=100)
    ticker.cancel()
    return _milliseconds(lags)


async def enqueue_batches(trial: Trial) -> Figures:
    async def send(number: int) -> None:
        await trial.adapter.enqueue_many([payload(number * BATCH + n) for n in range(BATCH)])

    return {"rate": BATCH * await _calls_a_second(send, coroutines=1)}


async def enqueue_singly(trial: Trial, coroutines: int) -> Figures:
    def send(number: int) -> Awaitable[None]:
        return trial.adapter.enqueue(payload(number))

    return {"rate": await _calls_a_second(send, coroutines)}


async def enqueue_blocking(trial: Trial) -> Figures:
    def send_for(seconds: float) -> float:
        began, calls = time.monotonic(), 0
        while (now := time.monotonic()) < began + seconds:
            trial.adapter.enqueue_blocking(payload(calls := calls + 1))
        return calls / (now - began)

    await asyncio.to_thread(send_for, WARM_UP_SECONDS)
    return {"rate": await asyncio.to_thread(send_for, ENQUEUE_SECONDS)}


async def latency_local(trial: Trial) -> Figures:
    latencies = []
    async with trial.adapter.worker(concurrency=100):
        await asyncio.sleep(SETTLE_SECONDS)
        for number in range(WARM_UP_JOBS + trial.jobs):
            started = starts.expect(1)
            sent = await dispatch_when_idle(trial.adapter, number)
            latencies.append(await started - sent)
    return _milliseconds(latencies[WARM_UP_JOBS:])


async def latency_remote(trial: Trial) -> Figures:
    """This process is the worker, and asks `producer` for one job at a time."""
    started_at = []
    async with trial.adapter.worker(concurrency=100):
        producer = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "benchmarks.producer", trial.system, trial.adapter.url),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        assert producer.stdin and producer.stdout
        if not await producer.stdout.readline():
            raise RuntimeError("the producer did not start")
        for _ in range(WARM_UP_JOBS + trial.jobs):
            started = starts.expect(1)
            producer.stdin.write(b"\n")
            started_at.append(await started)
        producer.stdin.close()
        sent_at = json.loads(await producer.stdout.read())
        await producer.wait()
    # The monotonic clock is the machine's, so the two processes' readings can be compared.
    latencies = [start - sent for start, sent in zip(started_at, sent_at, strict=True)]
    return _milliseconds(latencies[WARM_UP_JOBS:])


async def dispatch_when_idle(adapter: Adapter, number: int) -> float:
    """Let the worker finish the job before, enqueue another, and give the time of the call."""
    # A fixed pause could fall into step with a worker's polling.
    await asyncio.sleep(random.uniform(0.003, 0.007))
    sent = time.monotonic()
    await adapter.enqueue(payload(number))
    return sent


async def _fill(trial: Trial) -> None:
    for first in range(0, trial.jobs, BATCH):
        numbers = range(first, min(first + BATCH, trial.jobs))
        await trial.adapter.enqueue_many([payload(number) for number in numbers])
    await trial.adapter.prepare_drain()


async def _time_drain(trial: Trial, concurrency: int) -> float:
    all_started = starts.expect(trial.jobs)
    began = time.monotonic()
    async with trial.adapter.worker(concurrency):
        # Asking the database any earlier would slow the drain that is being timed.
        await all_started
        while not await trial.adapter.has_completed(trial.jobs):
            await asyncio.sleep(0.002)
        return time.monotonic() - began


async def _calls_a_second(send: Callable[[int], Awaitable[None]], coroutines: int) -> float:
    calls = 0

    async def keep_sending(until: float) -> None:
        nonlocal calls
        while time.monotonic() < until:
            calls += 1
            await send(calls)

    async def rate_over(seconds: float) -> float:
        began, calls_before = time.monotonic(), calls
        await asyncio.gather(*(keep_sending(began + seconds) for _ in range(coroutines)))
        return (calls - calls_before) / (time.monotonic() - began)

    await rate_over(WARM_UP_SECONDS)
    return await rate_over(ENQUEUE_SECONDS)


def _milliseconds(seconds: list[float]) -> Figures:
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return {"median": percentiles[49] * 1000, "p99": percentiles[98] * 1000}


@dataclass(frozen=True)
class Workload:
    run: Callable[[Trial], Awaitable[Figures]]
    # Zero for those that run for a fixed time.
    jobs: int = 0
    # None for all. Ours run only on the backends that these peers use.
    peers: tuple[str, ...] | None = None


WORKLOADS = {
    "drain-10": Workload(partial(drain, concurrency=10), jobs=50_000),
    "drain-100": Workload(partial(drain, concurrency=100), jobs=50_000),
    # Graphile Worker's advised settings hold this many: 24 that run, and a local queue of 500.
    "drain-524": Workload(partial(drain, concurrency=524), jobs=50_000),
    "enqueue-batch": Workload(enqueue_batches),
    "enqueue-concurrent": Workload(partial(enqueue_singly, coroutines=100)),
    "enqueue-serial": Workload(partial(enqueue_singly, coroutines=1)),
    "enqueue-blocking": Workload(enqueue_blocking, peers=("huey",)),
    "latency-local": Workload(latency_local, jobs=60),
    "latency-remote": Workload(latency_remote, jobs=200),
    "loop-lag": Workload(loop_lag, jobs=100_000, peers=("pgqueuer",)),
}
