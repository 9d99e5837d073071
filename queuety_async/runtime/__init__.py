"""What stands behind a `Queuety`: its code, its settings and its open database."""

from queuety_async.runtime.database import Database
from queuety_async.runtime.runtime import Runtime

__all__ = ["Database", "Runtime"]
