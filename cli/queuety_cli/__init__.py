"""The `queuety-async` command."""
