"""The log of a worker process: on standard error, unless the application sends it elsewhere."""

import json
import logging
import logging.config
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click

from queuety_cli import failures
from queuety_cli.text import indented, inert, without_passwords

log = logging.getLogger("queuety_async.cli")

# aiosqlite would log the arguments of its statements, and so payloads.
_CHATTY_LIBRARIES = ("aiosqlite", "asyncio", "watchfiles")
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


@contextmanager
def logging_to_stderr(log_format: str, level: str | None) -> Iterator[None]:
    """For the application's loggers too. An error that ends the block is logged, as one line."""
    root, library = logging.getLogger(), logging.getLogger("queuety_async")
    _stderr.setFormatter(_Json() if log_format == "json" else _Text())
    _stderr.earlier_handlers = [*root.handlers]
    # Until the application is imported, the root logger has no handler: its set-up may check that.
    stand_ins = [
        (logging, "lastResort", _stderr),
        (logging, "basicConfig", partial(_configure, logging.basicConfig)),
        (logging.config, "dictConfig", partial(_keep_enabled, logging.config.dictConfig)),
        (logging.config, "fileConfig", partial(_keep_enabled, logging.config.fileConfig)),
    ]
    with ExitStack() as undo:
        for module, name, stand_in in stand_ins:
            undo.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, stand_in)
        for logger in (root, library):
            undo.callback(logger.setLevel, logger.level)
        undo.callback(root.removeHandler, _stderr)
        undo.callback(logging.captureWarnings, False)
        logging.captureWarnings(True)
        root.setLevel((level or "info").upper())
        for name in _CHATTY_LIBRARIES:
            logging.getLogger(name).setLevel(logging.WARNING)
        try:
            yield
        except Exception as error:
            _log_fatal(error, with_traceback=level == "debug")
            raise click.exceptions.Exit(failures.exit_code(error)) from None


def finish_setting_up(level: str | None) -> None:
    """Call it once the application is imported."""
    logging.getLogger().addHandler(_stderr)
    if level is not None:
        logging.getLogger("queuety_async").setLevel(level.upper())


def _configure(basic_config: Callable[..., None], **options: Any) -> None:
    """`basicConfig` does nothing while the root logger has a handler, even if that is ours."""
    root = logging.getLogger()
    if options.keys() <= {"level", "force"} and root.handlers in ([], [_stderr]):
        return root.setLevel(options.get("level", root.level))  # it asks for no other format
    with ExitStack() as undo:
        if _stderr in root.handlers:
            root.removeHandler(_stderr)
            undo.callback(root.addHandler, _stderr)
        basic_config(**options)


def _keep_enabled(configure: Callable[..., None], *arguments: Any, **options: Any) -> None:
    """By default, `dictConfig` and `fileConfig` disable every logger that they do not name."""
    configure(*arguments, **options)
    for name in [*logging.root.manager.loggerDict]:
        if name.partition(".")[0] == "queuety_async":
            logging.getLogger(name).disabled = False


def _log_fatal(error: Exception, *, with_traceback: bool) -> None:
    """Whoever started the command must see why it ended, wherever the application's log goes."""
    trace = sys.exc_info() if with_traceback else None
    record = log.makeRecord(log.name, logging.ERROR, "", 0, failures.one_line(error), (), trace)
    others = _stderr.others_for(record)
    for handler in others:
        handler.handle(record)
    if not any(getattr(handler, "stream", None) in (sys.stderr, sys.stdout) for handler in others):
        _stderr.emit(record)


class _Stderr(logging.Handler):
    """Takes the records that no handler of the application's takes."""

    earlier_handlers: Sequence[logging.Handler] = ()

    def filter(self, record: logging.LogRecord) -> bool:
        return not self.others_for(record)

    def others_for(self, record: logging.LogRecord) -> list[logging.Handler]:
        logger: logging.Logger | None = logging.getLogger(record.name)
        found = []
        while logger is not None:
            found += logger.handlers
            logger = logger.parent if logger.propagate else None
        return [
            handler
            for handler in found
            if handler.level <= record.levelno and handler not in (self, *self.earlier_handlers)
            if not isinstance(handler, logging.NullHandler)
        ]

    def emit(self, record: logging.LogRecord) -> None:
        try:  # the stream is looked up each time: a progress bar replaces it, to stay below the log
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


_stderr = _Stderr()


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        text = f"{time} {record.levelname:<7} [{record.process}] {inert(record.getMessage())}"
        if record.exc_info:
            text += f"\n{indented(self.formatException(record.exc_info))}"
        return without_passwords(text)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": without_passwords(record.getMessage()),
        }
        fields = {name: value for name, value in vars(record).items() if name not in _NOT_FIELDS}
        entry |= {name: value for name, value in fields.items() if name not in entry}
        if record.exc_info:
            entry["traceback"] = without_passwords(self.formatException(record.exc_info))
        return json.dumps(entry, default=str, skipkeys=True)
