"""The options that describe a job, for the commands that dispatch or schedule one."""

import re
from collections.abc import Callable

import click

from queuety_cli.commands.common import Callback, labels
from queuety_cli.payloads import BadJson, parse_payload

_PRIORITIES = ("low", "normal", "high", "urgent")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds(text: str) -> float:
    if found := re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", text.strip()):
        return float(found[1]) * _SECONDS[found[2]]
    raise click.BadParameter(f"{text!r} is not a duration, such as 90, 90s, 15m, 2h or 1d")


def explaining(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Not every version of click shows the message of a `ValueError`."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except BadJson as error:
            raise click.BadParameter(f"it {error}") from None

    return convert


_OPTIONS = [
    click.option(
        "--payload", type=explaining(parse_payload), metavar="JSON", help="An object (default {})."
    ),
    click.option("--queue", metavar="NAME", help="Else the handler's, or 'default'."),
    click.option(
        "--priority",
        metavar="PRIORITY",
        shell_complete=lambda context, option, typed: [
            p for p in _PRIORITIES if p.startswith(typed)
        ],
        help="low, normal, high or urgent, or 0 to 3.",
    ),
    click.option("--delay", type=seconds, metavar="DURATION", help="Seconds, or as 15m, 2h or 1d."),
    click.option("--max-attempts", type=int, metavar="N", help="Runs in all, the first included."),
    click.option(
        "--meta", metavar="KEY=VALUE", multiple=True, callback=labels, help="A label. Repeatable."
    ),
    click.option("--fair", metavar="KEY", help="Take turns with the jobs of other keys."),
    click.option("--ordered", metavar="KEY", help="Run after the earlier jobs of this key."),
    click.option(
        "--expires", type=seconds, metavar="DURATION", help="Cancel it if not started by then."
    ),
]


def job_options(function: Callback) -> Callback:
    """Add `--payload`, and the options that make up a `Sender`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
