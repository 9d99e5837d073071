"""The error for an address that the dashboard or the metrics cannot be served on."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from queuety_async import values
from queuety_async.errors import ConfigurationError


@contextmanager
def binding(host: str, port: int) -> Iterator[None]:
    """Put it round the call that binds a server's socket."""
    if isinstance(port, bool) or not isinstance(port, int) or not 0 <= port <= 65535:
        raise ConfigurationError(f"a port is a number from 0 to 65535, not {values.brief(port)}")
    values.name("the host", host, ConfigurationError)
    try:
        yield
    except (OSError, UnicodeError) as error:
        in_use = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        reason = "it is already in use" if in_use else error
        raise ConfigurationError(f"cannot listen on port {port} of {host}: {reason}") from None
