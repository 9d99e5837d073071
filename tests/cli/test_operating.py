import asyncio
import socket
from pathlib import Path

import httpx
import pytest

from tests.cli.processes import APP, sqlite_only, worker_pids


@pytest.fixture
def empty(database, monkeypatch):
    for name, value in database.env.items():
        monkeypatch.setenv(name, value)
    return database


def test_migrate_creates_the_schema_once(cli, empty):
    assert cli("status").code == 1
    assert cli("migrate", "--format", "json").json["applied"] >= 1
    assert cli("migrate").out == "The schema is up to date.\n"
    assert cli("status").code == 0


def test_the_printed_sql_makes_a_schema_that_needs_no_migration(cli, empty):
    async def apply(script):
        connection = await empty.connect()
        await (connection.executescript if empty.backend == "sqlite" else connection.execute)(
            script
        )
        await connection.close()

    script = cli("migrate", "--sql").out
    assert not Path("jobs.db").exists()
    asyncio.run(apply(script))
    assert cli("migrate").out == "The schema is up to date.\n"
    assert cli("dispatch", "echo").code == 0


@sqlite_only
def test_the_sql_can_start_after_a_version(cli, empty):
    latest = cli("migrate", "--sql", "--format", "json").json[-1]
    assert latest["sql"] in cli("migrate", "--sql", "--after", latest["version"] - 1).out
    assert cli("migrate", "--sql", "--after", latest["version"]).out == ""
    assert "--sql" in cli("migrate", "--after", 1).refusal(2)


def test_health_needs_live_workers_on_this_very_host(cli, queue, start, monkeypatch):
    assert (cli("health").code, cli("health", "--min-workers", 0).code) == (1, 0)
    start("work", *APP)
    worker_pids(queue, 1)
    assert cli("health", "--format", "json").json["workers"] == 1
    assert cli("health", "--min-workers", 2).code == 1
    monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
    assert cli("health").out == "Unhealthy: 0 live workers on another-host, of 1 needed.\n"


@sqlite_only
def test_the_dashboard_opens_only_with_its_printed_token_and_stops_cleanly(queue, start):
    dashboard = start("dashboard", "--port", 0)
    url = dashboard.says(r"(http://127\.0\.0\.1:\d+/)\?token=\S+\n")
    with httpx.Client(trust_env=False, timeout=30) as client:
        assert client.get(url[1]).status_code == 403
        assert client.get(url[0].strip()).status_code == 200
    assert dashboard.stop() == 0


@sqlite_only
@pytest.mark.parametrize("command", [("dashboard", "--port"), ("work", *APP, "--metrics-port")])
def test_a_port_in_use_gets_one_line(cli, queue, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in cli(*command, port).refusal(2)
