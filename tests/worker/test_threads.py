import asyncio
import threading
from functools import partial

from queuety_async.definitions import threads
from tests.support.queues import PATIENCE, eventually


async def test_calls_that_wait_for_each_other_all_run_at_once():
    pool = threads.Threads()
    for size in (50, 80, 1):  # on new threads, then on idle and new ones
        barrier = threading.Barrier(size, timeout=PATIENCE)
        places = await asyncio.gather(*(pool.submit(barrier.wait) for _ in range(size)))
        assert sorted(places) == list(range(size))


async def test_no_call_is_lost_while_threads_retire(monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_SECONDS", 0.0001)
    pool = threads.Threads()
    for size in [1, 2, 7] * 200:
        calls = [pool.submit(partial(int, n)) for n in range(size)]
        assert await asyncio.gather(*calls) == list(range(size))
    last = await pool.submit(threading.current_thread)
    await eventually(lambda: not last.is_alive())


async def test_a_call_that_outlives_its_event_loop_harms_no_later_one():
    pool, go = threads.Threads(), threading.Event()

    async def abandon():
        pool.submit(go.wait)

    await asyncio.to_thread(asyncio.run, abandon())
    go.set()
    assert await pool.submit(partial(int, 7)) == 7
