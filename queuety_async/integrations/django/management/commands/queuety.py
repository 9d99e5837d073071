"""`manage.py queuety COMMAND`."""

import argparse
import os
import sys
from contextlib import redirect_stdout
from importlib.metadata import entry_points
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from queuety_async.integrations.django.project import prepare_for_commands


class Command(BaseCommand):
    help = "Runs, watches and manages the job queue. Give it no argument to list its commands."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("args", nargs=argparse.REMAINDER, metavar="COMMAND")

    def handle(self, *arguments: str, **options: Any) -> None:
        prepare_for_commands()
        # The processes of `work --workers` find the project through these.
        os.environ["QUEUETY_APP"] = "queuety_async.integrations.django.standalone:app"
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        djangos = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for option in ("--settings", "--pythonpath"):
            djangos.add_argument(option)
        (script,) = entry_points(group="console_scripts", name="queuety-async")
        with redirect_stdout(options.get("stdout") or sys.stdout):
            status = script.load()(djangos.parse_known_args(arguments)[1] or ["--help"])
        if status and sys.argv[1:2] == ["queuety"]:  # it has said why already
            sys.exit(status)
        if status:
            raise CommandError(f"queuety {arguments[0]} failed", returncode=status)
