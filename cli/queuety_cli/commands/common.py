"""What all commands share: naming the queue, opening it, and the choice of format."""

import json
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from queuety_cli.text import inert

if TYPE_CHECKING:
    from queuety_cli.target import Target

Callback = Callable[..., None]

job_id_argument = click.argument("job_id", metavar="ID", type=int)
format_option = click.option(
    "--format",
    "as_json",
    type=click.Choice(["table", "json"], case_sensitive=False),
    default="table",
    callback=lambda context, option, value: value == "json",
    help="table (the default) is for people, json for scripts.",
)


def command(
    name: str, example: str, *subcommands: click.Command
) -> Callable[[Callback], click.Command]:
    """A command whose function gets the `Target` first. It runs unless a subcommand is named."""

    def define(function: Callback) -> click.Command:
        @wraps(function)
        def aimed(app: str | None, database: str | None, **options: Any) -> None:
            from queuety_cli.target import Target

            context = click.get_current_context()
            if context.invoked_subcommand is None:
                function(Target.of(app, database), **options)
            elif given := [p.opts[0] for p in context.command.params if _is_typed(context, p)]:
                raise click.UsageError(f"put {given[0]} after {context.invoked_subcommand!r}")

        epilog = f"\b\nExample:\n  queuety-async {name} {example}"
        kind: dict[str, Any] = {"epilog": epilog}
        if subcommands:
            kind |= {"cls": click.Group, "commands": subcommands, "invoke_without_command": True}
        defined: click.Command = click.command(name.split()[-1], **kind)(aimed)
        defined.params += [
            click.Option(
                ["--app"],
                metavar="MODULE:ATTRIBUTE",
                envvar="QUEUETY_APP",
                help="Your Queuety. Else QUEUETY_APP, or `app` under [tool.queuety] in "
                "pyproject.toml.",
            ),
            click.Option(
                ["--database"],
                metavar="URL",
                help="The database. Else the app's, or QUEUETY_DATABASE_URL.",
            ),
        ]
        return defined

    return define


def _is_typed(context: click.Context, option: click.Parameter) -> bool:
    return context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE


def on_existing_queue(function: Callable[..., Awaitable[None]]) -> Callback:
    """Give an async function the open app in place of the `Target`. Nothing is created."""

    @wraps(function)
    def run(target: Target, **options: Any) -> None:
        import asyncio

        app = target.load()

        async def opened() -> None:
            async with app:
                await function(app, **options)

        asyncio.run(opened())

    return run


def labels(context: click.Context, option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    """The callback of an option that is given once for each KEY=VALUE."""
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given two values, and a job has only one")
    return found


def print_json(data: object) -> None:
    """In ASCII, so that it has no control character either."""
    from queuety_async import to_plain

    click.echo(json.dumps(to_plain(data), indent=2))


def report(sentence: str, as_json: bool = False, **data: object) -> None:
    """What a command did: a sentence, or its figures as JSON."""
    if as_json:
        print_json(data)
    else:
        click.echo(inert(sentence))
