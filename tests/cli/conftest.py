import json
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from queuety_cli import main
from tests.cli import jobs
from tests.cli.processes import Command

ROOT = Path(__file__).parents[2]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def row(self, first):
        """The words of the one line that starts with this word."""
        (row,) = [words for words in map(str.split, self.out.splitlines()) if words[:1] == [first]]
        return row

    def refusal(self, code):
        """The one line of a command that failed with this exit code."""
        assert (self.code, self.out, len(self.err.splitlines())) == (code, "", 1), self
        return self.err


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("FORCE_COLOR", raising=False)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def run(*arguments):
        if "--app" in arguments:
            jobs.app = jobs.make_app()  # as fresh as in a new process
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def queue(database, monkeypatch):
    """An open producer without the handlers' code, on the database that commands find."""
    for name, value in database.env.items():
        monkeypatch.setenv(name, value)
    with database.app() as app:
        yield app


@pytest.fixture
def start(tmp_path):
    """Starts a command in a process of its own."""
    with ExitStack() as commands:

        def start(*arguments, **options):
            return commands.enter_context(Command(tmp_path, arguments, **options))

        yield start
