"""Any error as one line and an exit code."""

import sysconfig
import traceback
from importlib.util import find_spec
from pathlib import Path

import click

from queuety_cli.text import inert, without_passwords


def one_line(error: BaseException) -> str:
    """What went wrong, with no password in it and nothing that a terminal would obey."""
    return inert(without_passwords(_describe(error)))


def exit_code(error: Exception) -> int:
    """2 if the command, its options or the settings are wrong, and 1 for any other failure."""
    if isinstance(error, click.ClickException):
        return error.exit_code
    from queuety_async import ConfigurationError

    return 2 if isinstance(error, ConfigurationError) else 1


def require_extra(feature: str, extra: str, *modules: str) -> None:
    """Refuse to go on without an optional package, and say how to install it."""
    if not all(map(find_spec, modules)):
        raise click.ClickException(
            f"{feature} needs the extra {extra!r}: "
            f'run `pip install ".[{extra}]"` in a clone of queuety-async'
        )


def _describe(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        return " ".join(error.format_message().split())
    if isinstance(error, click.Abort):
        return "interrupted"
    from queuety_async import QueuetyError

    kind = "" if isinstance(error, QueuetyError) else f"{type(error).__name__}: "
    return f"{kind}{error}{_place_in_users_code(error)}"


def _place_in_users_code(error: BaseException) -> str:
    """With no traceback shown, this is what leads to the mistake."""
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib")]
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = Path(frame.f_code.co_filename)
        ours = frame.f_globals.get("__name__", "").startswith("queuety_")
        if file.is_absolute() and not ours and not any(map(file.is_relative_to, libraries)):
            return f" ({file}, line {line})"
    return ""
