"""`--reload`: noticing that the code has changed."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import watchfiles


@contextmanager
def watching_sources(changed: Callable[[list[str]], None]) -> Iterator[None]:
    """Report changes to the Python files under the current folder, from another thread."""
    # Cached bytecode is dated in whole seconds, so it could hide an edit made right after another.
    sys.dont_write_bytecode = True
    done = threading.Event()
    batches = watchfiles.watch(
        os.getcwd(),
        watch_filter=watchfiles.PythonFilter(),
        stop_event=done,
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    next(batches)  # the watch is in place only now, and what is imported later is not missed

    def watch() -> None:
        for batch in filter(None, batches):
            changed(sorted({os.path.relpath(path) for _, path in batch}))

    thread = threading.Thread(target=watch, name="queuety-reload", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
