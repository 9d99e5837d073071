import signal
import time

import pytest

from queuety_cli.work.stopping import Stop, stop_signals


@pytest.fixture(autouse=True)
def signal_handlers():
    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)


def test_one_signal_that_is_delivered_twice_is_not_a_second_signal(monkeypatch):
    requests = []
    with stop_signals(requests.append), monkeypatch.context() as patch:
        for now in (100, 100.001, 101):
            patch.setattr(time, "monotonic", lambda now=now: now)
            signal.raise_signal(signal.SIGTERM)
    assert requests == [Stop.GRACEFULLY, Stop.GRACEFULLY, Stop.AT_ONCE]
