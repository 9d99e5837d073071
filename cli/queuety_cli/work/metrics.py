"""`--metrics-port`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from queuety_async import Queuety
from queuety_cli.work.logs import log

Address = tuple[str, int]


@contextmanager
def serving_metrics(app: Queuety, address: Address | None) -> Iterator[None]:
    """Serve an open app's figures, if there is an address to serve them at."""
    with ExitStack() as exits:
        if address is not None:
            from queuety_async.integrations.prometheus import serve_metrics

            host, port = address
            try:
                exits.enter_context(serve_metrics(app, port, host))
            except OSError as error:
                cause = error.strerror or error
                raise click.ClickException(f"cannot serve on {host}:{port}: {cause}") from None
            log.info("serving metrics on %s:%d", host, port)
        yield
