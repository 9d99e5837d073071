import secrets
import sys
from pathlib import Path

import pytest

from tests.support.postgres import free_port

SOURCE = "from queuety_async import Queuety\napp = Queuety('sqlite:///own.db')\n"
NEEDING_A_QUEUE = [
    *("status", "list", "inspect 1", "metrics", "schedules", "limits", "health", "dashboard"),
    *("retry 1", "retry-buried", "cancel 1", "delete 1", "recover", "purge", "pause q"),
    *("resume q", "signal 1 go", "dispatch echo"),
]


@pytest.fixture
def module():
    name = f"project_{secrets.token_hex(4)}"
    Path(f"{name}.py").write_text(SOURCE)
    yield name
    sys.modules.pop(name, None)


def databases():
    return [path.name for path in Path().glob("*.db")]


def test_the_app_is_imported_from_the_current_folder(cli, module):
    assert cli("migrate", "--app", f"{module}:app").code == 0
    assert databases() == ["own.db"]


def test_pyproject_names_the_app(cli, module):
    Path("pyproject.toml").write_text(f'[tool.queuety]\napp = "{module}:app"\n')
    assert cli("migrate").code == 0
    assert databases() == ["own.db"]


def test_the_environment_wins_over_pyproject(cli, module, monkeypatch):
    Path("pyproject.toml").write_text('[tool.queuety]\napp = "nowhere:app"\n')
    monkeypatch.setenv("QUEUETY_APP", f"{module}:app")
    assert cli("migrate").code == 0


def test_the_database_option_wins_over_the_apps_own_url(cli, module):
    assert cli("migrate", "--app", f"{module}:app", "--database", "sqlite:///other.db").code == 0
    assert databases() == ["other.db"]


def test_an_app_that_its_module_has_opened_can_be_looked_at(cli, module):
    Path(f"{module}.py").write_text(f"{SOURCE}app.__enter__()\n")
    try:
        assert cli("status", "--app", f"{module}:app").out == "There are no jobs.\n"
    finally:
        sys.modules[module].app.__exit__()


@pytest.mark.parametrize("command", NEEDING_A_QUEUE)
def test_a_mistyped_path_creates_no_database(cli, command):
    refusal = cli(*command.split(), "--database", "sqlite:///typo.db").refusal(1)
    assert "queuety-async migrate" in refusal
    assert databases() == []


def test_dispatch_creates_the_database_that_an_app_names(cli, module):
    assert cli("dispatch", "echo", "--app", f"{module}:app").out == "1\n"


def test_without_a_database_the_error_shows_how_to_name_one(cli):
    assert "--database URL (such as sqlite:///jobs.db)" in cli("status").refusal(2)


@pytest.mark.parametrize("command", ["work", "flush"])
def test_running_jobs_needs_an_app(cli, command):
    assert "--app" in cli(command, "--database", "sqlite:///jobs.db").refusal(2)
    assert databases() == []


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("{}", "module:attribute"),
        ("{}.py:app", "module:attribute"),
        ("src/{}:app", "module:attribute"),
        ("no.{}:app", "there is no module"),
        ("{}:queue", "does not exist; did you mean {}:app?"),
        ("{}:Queuety", "not a Queuety"),
    ],
)
def test_a_wrong_name_for_the_app_gets_advice(cli, module, name, advice):
    assert advice.format(module) in cli("status", "--app", name.format(module)).refusal(2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("import not_installed", "not_installed"), ("{}['KEY']", "KeyError"), ("def", "SyntaxError")],
)
def test_a_module_that_fails_to_import_is_reported_with_its_line(cli, module, line, cause):
    Path(f"{module}.py").write_text(f"{SOURCE}{line}\n")
    refusal = cli("status", "--app", f"{module}:app").refusal(1)
    assert cause in refusal
    assert f"{module}.py, line 3" in refusal


def test_a_broken_pyproject_is_named(cli):
    Path("pyproject.toml").write_text("[tool")
    assert "pyproject.toml cannot be read" in cli("status").refusal(2)


@pytest.mark.parametrize(
    "command",
    [
        "status --database postgresql://user:hunter2@127.0.0.1:{port}/shop",
        "status --database mysql://user:hunter2@127.0.0.1:{port}/shop",
        "status --databse=postgresql://user:hunter2@127.0.0.1:{port}/shop",
        "status --app postgresql://user:hunter2@127.0.0.1:{port}/shop",
        "status postgresql://user:p@ss/hunter2@127.0.0.1:{port}/shop",
        "status postgresql://user:12/hunter2@127.0.0.1:{port}/shop",
        "inspect postgresql://127.0.0.1:{port}/shop?password=hunter2",
    ],
)
def test_no_error_shows_a_password(cli, command):
    outcome = cli(*command.format(port=free_port()).split())
    assert outcome.err.startswith("Error: ")
    assert "hunter2" not in outcome.err
