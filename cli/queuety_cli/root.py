"""The group of all commands, and the way from its errors to exit codes."""

import io
import sys
from collections.abc import Sequence

import click

from queuety_cli import failures
from queuety_cli.commands import (
    actions,
    dispatching,
    limits,
    operating,
    queries,
    schedules,
    working,
)

PROGRAM = "queuety-async"


@click.group(
    commands=[
        *working.COMMANDS,
        *dispatching.COMMANDS,
        *queries.COMMANDS,
        *schedules.COMMANDS,
        *limits.COMMANDS,
        *actions.COMMANDS,
        *operating.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"\b\nExample:\n  {PROGRAM} work --app myproject.jobs:app",
)
@click.version_option(package_name=PROGRAM)
def group() -> None:
    """Run, watch and manage a job queue."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit code: 0 for success, 1 for failure, 2 for wrong usage."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a job's text need not fit the locale
    try:
        return group.main(arguments, PROGRAM, standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except Exception as error:
        click.echo(f"Error: {failures.one_line(error)}", err=True)
        return failures.exit_code(error)
