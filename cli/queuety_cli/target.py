"""From `--app` and `--database` to an app."""

import importlib
import os
import sys
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

import click

from queuety_async import InvalidState, Queuety
from queuety_cli import failures

_HOW_TO_NAME_AN_APP = (
    "pass --app module:attribute, set QUEUETY_APP, "
    "or set `app` under [tool.queuety] in pyproject.toml"
)


@dataclass(frozen=True)
class Target:
    """The queue that a command is aimed at."""

    app: str | None
    database: str | None = field(repr=False)

    @classmethod
    def of(cls, app: str | None, database: str | None) -> Target:
        """From the options, with pyproject.toml's app as the default."""
        return cls(app or _app_of_project(), database)

    def load(self, *, may_create: bool = False) -> Queuety:
        """The app, still closed. Unless `may_create`, opening it leaves the schema as it is."""
        app = _import_app(self.app) if self.app else Queuety()
        if self.database is not None:
            app.configure(self.database)
        if app.settings.database_url is None:
            raise click.UsageError(
                "no database is set: pass --database URL (such as sqlite:///jobs.db), "
                "set QUEUETY_DATABASE_URL, or pass an --app that has one"
            )
        if not may_create:
            with suppress(InvalidState):  # its own module has opened it, as sync programs do
                app.configure(auto_migrate=False)
        return app

    def load_code(self) -> Queuety:
        """The app of a command that runs jobs."""
        if not self.app:
            raise click.UsageError(f"running jobs needs their code: {_HOW_TO_NAME_AN_APP}")
        return self.load(may_create=True)


def _app_of_project() -> str | None:
    try:
        project = tomllib.loads(Path("pyproject.toml").read_text("utf-8-sig"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise click.UsageError(f"pyproject.toml cannot be read: {error}") from None
    match project:
        case {"tool": {"queuety": {"app": app}}}:
            return str(app)
    return None


def _import_app(name: str) -> Queuety:
    module_name, _, attribute = name.partition(":")
    parts = [*module_name.split("."), *attribute.split(".")]
    if module_name.endswith(".py") or not all(
        part.replace("-", "_").isidentifier() for part in parts
    ):
        raise click.UsageError(
            f"an app is named as module:attribute, such as myproject.jobs:app, not {name!r}"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if f"{module_name}.".startswith(f"{missing}."):
            raise click.UsageError(
                f"there is no module {module_name!r} in {os.getcwd()} or among the installed ones"
            ) from None
        cause = failures.one_line(error)
        raise click.ClickException(f"importing {module_name} failed: {cause}") from error
    try:
        app: object = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        app = None
    if not isinstance(app, Queuety):
        apps = [key for key, value in vars(module).items() if isinstance(value, Queuety)]
        hint = f"; did you mean {module_name}:{apps[0]}?" if apps else ""
        found = "does not exist" if app is None else f"is a {type(app).__name__}, not a Queuety"
        raise click.UsageError(f"{name} {found}{hint}")
    return app
