"""Payloads from the command line, and from files of JSON Lines."""

import json
import os
import reprlib
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO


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
        where = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise BadJson(f"is not valid JSON ({where}): {reprlib.repr(text)}") from None
    except RecursionError, ValueError:
        raise BadJson("is nested too deeply, or has a number that is too long") from None


def parse_payload(text: str) -> dict[str, Any]:
    """`parse_json`, for a JSON object."""
    if not isinstance(payload := parse_json(text), dict):
        raise BadJson(f'must be a JSON object, such as {{"id": 7}}, not {reprlib.repr(text)}')
    return payload


class PayloadLines:
    """One payload for each line that is not blank. It knows how far it has read."""

    def __init__(self, file: TextIO) -> None:
        self.number = 0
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
            for line in self._file:
                self.number += 1
                self.characters += len(line)
                # Files that were joined with `cat` have byte order marks in the middle too.
                text = line.removeprefix("\ufeff").strip()
                if text.startswith("["):
                    raise BadJson("starts a JSON array: `jq -c '.[]'` gives one payload a line")
                if text:
                    yield parse_payload(text)
        finally:
            signal.signal(signal.SIGINT, earlier)
