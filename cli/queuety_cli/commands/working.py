"""The commands that run jobs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from queuety_cli.commands.common import Callback, command, format_option, report
from queuety_cli.failures import require_extra
lazy from queuety_async.values import counted

if TYPE_CHECKING:
    from queuety_cli.target import Target

_concurrency = click.option(
    "--concurrency",
    type=click.IntRange(min=1),
    metavar="N",
    default=100,
    help="The most jobs that a process runs at once (default 100).",
)
_processes = click.option(
    "--processes",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most jobs that it runs in child processes at once (default: one for each core).",
)
_threads = click.option(
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most plain `def` jobs that it runs at once.",
)
_log_format = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="Of the log on standard error (default text).",
)
_log_level = click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    help="debug adds each completed job (default: the app's own level, or info).",
)


def _queues(default: str) -> Callable[[Callback], Callback]:
    return click.option(
        "--queue",
        "queues",
        metavar="A,B",
        multiple=True,
        default=[default],
        callback=lambda context, option, lists: ",".join(lists),
        help=f"Queues to serve, the first drained first; '*' is all (default {default!r}).",
    )


@command("work", "--app myproject.jobs:app --queue critical,default --workers 4")
@_queues("default")
@_concurrency
@_processes
@_threads
@click.option(
    "--cost-budget",
    type=click.IntRange(min=1),
    metavar="UNITS",
    help="The most cost units that a process runs at once.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Run N worker processes, and restart any that dies.",
)
@click.option("--reload", is_flag=True, help="Restart when a Python file in this folder changes.")
@click.option(
    "--metrics-port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Serve Prometheus metrics on this port; 0 takes any free one.",
)
@click.option(
    "--metrics-host",
    metavar="HOST",
    default="127.0.0.1",
    help="The address for --metrics-port (default 127.0.0.1).",
)
@_log_format
@_log_level
def work(
    target: Target,
    workers: int | None,
    reload: bool,
    metrics_port: int | None,
    metrics_host: str,
    **options: Any,
) -> None:
    """Run jobs until stopped.

    On SIGTERM or Ctrl-C, running jobs get `shutdown_grace` to finish, and the rest go back to the
    queue. A second signal skips the wait.
    """
    from queuety_cli.work import process, supervisor
    from queuety_cli.work.plan import Plan

    if reload:
        require_extra("--reload", "reload", "watchfiles")
    metrics = None if metrics_port is None else (metrics_host, metrics_port)
    if metrics:
        require_extra("--metrics-port", "prometheus", "prometheus_client")
    plan = Plan(target, **options)
    if workers or reload:
        supervisor.supervise(plan, workers or 1, metrics, reload=reload)
    else:
        process.work(plan, metrics)


@command("flush", "--app myproject.jobs:app --queue emails --wait")
@_queues("*")
@click.option("--wait", is_flag=True, help="Also wait out retries and delays.")
@_concurrency
@_processes
@_threads
@_log_format
@_log_level
@format_option
def flush(target: Target, wait: bool, as_json: bool, **options: Any) -> None:
    """Run what is due until none is left, then exit."""
    from queuety_cli.work import process
    from queuety_cli.work.plan import Plan

    attempts, pending, buried = process.flush(Plan(target, **options), wait=wait)
    sentence = f"Ran {counted(attempts, 'attempt')}. Now {pending:,} pending, {buried:,} buried."
    report(sentence, as_json, attempts=attempts, pending=pending, buried=buried)


COMMANDS = [work, flush]
