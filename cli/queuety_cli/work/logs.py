"""The log of a worker process, on standard error."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from queuety_cli import failures
from queuety_cli.text import indented, inert, without_passwords

log = logging.getLogger("queuety_async.cli")

# aiosqlite would log the arguments of its statements, and so payloads.
_CHATTY_LIBRARIES = ("aiosqlite", "asyncio", "watchfiles")
_NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}


@contextmanager
def logging_to_stderr(log_format: str, level: str) -> Iterator[None]:
    """For the application's loggers too. An error that ends the block is logged, as one line."""
    root, handler = logging.getLogger(), _Stderr()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    earlier_level = root.level
    root.addHandler(handler)
    root.setLevel(level.upper())
    for library in _CHATTY_LIBRARIES:
        logging.getLogger(library).setLevel(logging.WARNING)
    logging.captureWarnings(True)
    try:
        yield
    except Exception as error:
        log.error("%s", failures.one_line(error), exc_info=level == "debug")
        raise click.exceptions.Exit(failures.exit_code(error)) from None
    finally:
        logging.captureWarnings(False)
        root.removeHandler(handler)
        root.setLevel(earlier_level)


class _Stderr(logging.Handler):
    """Looks the stream up each time: a progress bar replaces it, to stay below the log."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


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
