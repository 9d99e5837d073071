import os
import shlex
import subprocess
import sys

import pytest

from queuety_cli.root import group
from tests.cli.processes import PROGRAM

HEAVY = {"asyncpg", "aiosqlite", "sqlite3", "asyncio", "rich", "queuety_async"}


def imports_and_output(*arguments, **env):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", PROGRAM, *arguments],
        env=os.environ | env,
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}, done.stdout


def test_help_imports_no_driver_and_not_the_library():
    imported, output = imports_and_output("work", "--help")
    assert "--workers" in output
    assert "click" in imported
    assert not imported & HEAVY


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ret", ["retry", "retry-buried"]), ("dispatch x --priority h", ["high"])],
)
def test_the_shell_completes_without_importing_the_library(typed, offered):
    imported, output = imports_and_output(
        _QUEUETY_ASYNC_COMPLETE="bash_complete",
        COMP_WORDS=f"queuety-async {typed}",
        COMP_CWORD=str(len(typed.split())),
    )
    assert output.split() == [f"plain,{word}" for word in offered]
    assert not imported & HEAVY


@pytest.mark.parametrize("name", sorted(group.commands))
def test_each_help_ends_in_an_example_that_parses(cli, name):
    shown = cli(name, "--help").out
    program, command, *arguments = shlex.split(shown.splitlines()[-1])
    assert (program, command) == ("queuety-async", name)
    assert {"app", "database"} <= group.commands[name].make_context(name, arguments).params.keys()


def test_no_command_shows_the_help_as_wrong_usage(cli):
    outcome = cli()
    assert outcome.code == 2
    assert "Commands:" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["stats"], "stats"),
        (["status", "--fromat", "json"], "--format"),
        (["inspect"], "ID"),
        (["inspect", "seven"], "seven"),
        (["work", "--workers", "0"], "--workers"),
        (["list", "--status", "lost"], "buried"),
        (["list", "--meta", "tenant"], "KEY=VALUE"),
    ],
)
def test_wrong_usage_gets_one_line_and_exit_code_2(cli, arguments, named):
    assert named in cli(*arguments).refusal(2)


@pytest.mark.parametrize(
    ("arguments", "module", "extra"),
    [
        (["work", "--reload"], "watchfiles", "reload"),
        (["work", "--metrics-port", "0"], "prometheus_client", "prometheus"),
        (["dashboard", "--port", "0"], "uvicorn", "dashboard"),
    ],
)
def test_a_missing_extra_gets_its_install_command(cli, monkeypatch, arguments, module, extra):
    monkeypatch.setenv("QUEUETY_DATABASE_URL", "sqlite:///jobs.db")
    cli("migrate")
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in cli(*arguments).refusal(1)
