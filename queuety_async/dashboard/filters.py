"""The filter of the jobs page, as people type it. Each mistake is told for its own field."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from queuety_async import ConfigurationError
from queuety_async.admin.filters import FilterError, checked_filter
from queuety_async.dashboard.addresses import job_id

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_KEY = rf'({_QUOTED}|[^\s="]+)\s*=\s*'
# A value that is not quoted runs up to the next key, so it may have spaces and apostrophes.
_TERM = re.compile(rf'[\s,]*{_KEY}({_QUOTED}|[^"]*?)(?=[\s,]*$|[\s,]+(?:{_QUOTED}|[^\s="]+)\s*=)')


def meta_filter(text: str) -> dict[str, str]:
    """The labels in `tenant = acme city="New York"`."""
    labels, position = dict[str, str](), 0
    while text[position:].strip(" ,"):
        if len(text) > 5000 or (term := _TERM.match(text, position)) is None:
            raise ConfigurationError(
                f'write a meta filter as key=value or key="two words", not {text[:40]!r}'
            )
        key, value, position = _unquoted(term[1]), _unquoted(term[2]), term.end()
        if labels.setdefault(key, value) != value:
            raise ConfigurationError(f"{key[:40]!r} is given two values, and a job has only one")
    return labels


def meta_term(key: str, value: str) -> str:
    """The filter that finds one label."""
    return f"{_quoted(key)}={_quoted(value)}"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return text if re.fullmatch(r"[\w.@:/-]+", text) else f'"{escaped}"'


def _unquoted(text: str) -> str:
    if text.startswith('"'):
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text


_READERS: dict[str, Callable[[str], object]] = {
    "status": lambda text: text.strip().lower(),
    **dict.fromkeys(("queue", "handler", "search", "error", "limit_name"), str),
    "meta": meta_filter,
    "parent": job_id,
}


@dataclass(frozen=True)
class TypedFilter:
    texts: dict[str, str]
    keywords: dict[str, Any]
    mistakes: dict[str, str]

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> TypedFilter:
        typed = cls(
            {name: fields[name] for name in _READERS if fields.get(name, "").strip()}, {}, {}
        )
        for name, text in typed.texts.items():
            try:
                typed.keywords[name] = _READERS[name](text)
                checked_filter({name: typed.keywords[name]})
            except ConfigurationError as error:
                typed.mistakes[name] = str(error)
        return typed

    def note(self, error: FilterError) -> None:
        self.mistakes[error.field] = str(error)
