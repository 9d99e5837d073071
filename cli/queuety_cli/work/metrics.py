"""`--metrics-port`."""

from collections.abc import Iterator
from contextlib import contextmanager

from queuety_async import Queuety
from queuety_cli.work.logs import log

Address = tuple[str, int]


@contextmanager
def serving_metrics(app: Queuety, address: Address | None) -> Iterator[None]:
    """Serve an open app's figures, if there is an address to serve them at."""
    if address is None:
        yield
        return
    from queuety_async.integrations.prometheus import serve_metrics

    host, port = address
    with serve_metrics(app, port, host) as bound_port:
        log.info("serving metrics on %s:%d", host, bound_port)
        yield
