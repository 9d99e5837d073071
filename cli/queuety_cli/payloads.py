"""Payloads from the command line, and from files."""

import json
import os
import reprlib
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

_FORMATS = "--from reads a JSON array of objects, or one JSON object on each line"


class BadJson(ValueError):
    """Its message is made to follow a name for the text, such as "line 3"."""


def parse_json(text: str) -> Any:
    """Any JSON value."""
    try:
        text.encode()
        return json.loads(text)
    except UnicodeEncodeError:
        raise BadJson("is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        where = f"{error.msg.removesuffix(' at')} at {line}character {error.colno}"
        raise BadJson(f"is not valid JSON ({where}): {reprlib.repr(text)}") from None
    except RecursionError, ValueError:
        raise BadJson("is nested too deeply, or has a number that is too long") from None


def parse_payload(text: str) -> dict[str, Any]:
    """`parse_json`, for a JSON object."""
    return _as_payload(parse_json(text))


def _as_payload(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        shown = reprlib.repr(json.dumps(value, ensure_ascii=False))
        raise BadJson(f'must be a JSON object, such as {{"id": 7}}, not {shown}')
    return value


class PayloadFile:
    """The payloads of a JSON Lines file or a JSON array. It knows how far it has read."""

    def __init__(self, file: TextIO) -> None:
        self.place = ""  # such as "line 3" or "item 3"
        self.characters = 0
        self._file = file

    @property
    def size(self) -> int | None:
        """In bytes; None for a pipe."""
        with suppress(OSError):
            return os.fstat(self._file.fileno()).st_size or None
        return None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # asyncio would hold Ctrl-C back until the next await. By then the same Ctrl-C may have
        # ended the program that fills our pipe, and half of its output would pass for the whole.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield from self._lines()
        finally:
            signal.signal(signal.SIGINT, earlier)

    def _lines(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self._file, 1):
            # Files that were joined with `cat` have byte order marks in the middle too.
            text = line.removeprefix("\ufeff").strip()
            is_first = not self.place
            if is_first and text.startswith("["):
                yield from self._items("\n" * (number - 1) + text + "\n" + self._file.read())
                return
            self.characters += len(line)
            if text:
                self.place = f"line {number}"
                if is_first and self._is_csv(text):
                    raise BadJson(f"looks like CSV, but {_FORMATS}")
                yield parse_payload(text)

    def _items(self, text: str) -> Iterator[dict[str, Any]]:
        self.place = "the array"
        items = parse_json(text.rstrip())
        for number, item in enumerate(items, 1):
            self.place = f"item {number}"
            self.characters = len(text) * number // len(items)
            yield _as_payload(item)

    def _is_csv(self, first_line: str) -> bool:
        is_named_so = str(self._file.name).lower().endswith((".csv", ".tsv"))
        return first_line[0] != "{" and (is_named_so or any(c in first_line for c in ",;\t"))
