"""The commands for deployments: the schema, probes and the dashboard."""

from typing import TYPE_CHECKING

import click

from queuety_cli.commands.common import (
    command,
    format_option,
    on_existing_queue,
    print_json,
    report,
)
from queuety_cli.failures import require_extra
lazy from queuety_async.values import counted

if TYPE_CHECKING:
    from queuety_async import Queuety
    from queuety_cli.target import Target


@command("migrate", "--database postgresql://localhost/shop --sql")
@click.option("--sql", is_flag=True, help="Print the SQL in place of running it. Does not connect.")
@click.option(
    "--after",
    type=click.IntRange(min=0),
    metavar="VERSION",
    help="With --sql: only the migrations that a schema of this version lacks.",
)
@format_option
def migrate(target: Target, sql: bool, after: int | None, as_json: bool) -> None:
    """Create or upgrade the queue's tables."""
    import asyncio

    if after is not None and not sql:
        raise click.UsageError("--after is for --sql; without it, the version is looked up")
    app = target.load()
    if not sql:
        count = asyncio.run(app.migrate())
        done = f"Applied {counted(count, 'migration')}." if count else "The schema is up to date."
        return report(done, as_json, applied=count)
    scripts = list(enumerate(app.migration_sql(), start=1))[after:]
    if as_json:
        return print_json([{"version": version, "sql": script} for version, script in scripts])
    for version, script in scripts:
        click.echo(f"-- queuety-async schema, version {version}\n{script}")


@command("health", "--min-workers 4")
@click.option(
    "--min-workers",
    type=click.IntRange(min=0),
    metavar="N",
    default=1,
    help="How many must be alive (default 1). 0 checks only the database.",
)
@format_option
@on_existing_queue
async def health(app: Queuety, min_workers: int, as_json: bool) -> None:
    """Check that this host has a live worker that is not stalled.

    For probes: it exits with 0 if so, and with 1 if not.
    """
    import socket

    host = socket.gethostname()
    workers = [worker for worker in await app.workers() if worker.alive and worker.host == host]
    working = sum(not worker.stalled for worker in workers)
    healthy = working >= min_workers
    found = f"{counted(working, 'live worker')} on {host}"
    verdict = f"Healthy: {found}." if healthy else f"Unhealthy: {found}, of {min_workers} needed."
    troubles = [text for worker in workers for text in worker.troubles.values()]
    facts = {"healthy": healthy, "host": host, "workers": working, "troubles": troubles}
    report(" ".join([verdict, *troubles]), as_json, **facts)
    if not healthy:
        raise click.exceptions.Exit(1)


@command("dashboard", "--port 8080")
@click.option(
    "--host", metavar="HOST", default="127.0.0.1", help="The address to bind (default 127.0.0.1)."
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=8765,
    help="0 takes any free one (default 8765).",
)
@on_existing_queue
async def dashboard(app: Queuety, host: str, port: int) -> None:
    """Serve the web dashboard.

    It prints a URL with a random token, without which every page is refused. To keep one token
    across restarts, set QUEUETY_DASHBOARD_TOKEN.
    """
    require_extra("the dashboard", "dashboard", "jinja2", "starlette", "uvicorn")
    from queuety_async.dashboard import serve

    await serve(app, host, port, lambda url: report(f"The dashboard is at {url}"))


COMMANDS = [migrate, health, dashboard]
