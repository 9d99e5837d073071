"""The `queuety-async` command.

Help and completion must be instant, so the modules that define commands import only click.
The library and rich are imported by the command that needs them, when it runs.
"""

from queuety_cli.root import main

__all__ = ["main"]
