"""The names of job classes, which must mean the same code in every process."""

import inspect
import sys
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from enum import Enum
from functools import cache
from hashlib import blake2b
from pathlib import Path, PurePath
from types import FrameType

from queuety_async import values

# For each module, the other names under which its file can be run or imported.
Modules = dict[str, tuple[str, ...]]

_PLAIN = (str, bytes, int, float, Enum, PurePath)
_SCRIPT_MODULES = ("__main__", "__mp_main__")


def handler_name(cls: type) -> str:
    """A subclass does not inherit its base's `handler_name`: the two would share their jobs."""
    return values.name("a handler's name", vars(cls).get("handler_name") or dotted_name(cls))


def dotted_name(cls: type) -> str:
    return f"{_module_name(cls.__module__)}.{cls.__qualname__}"


def other_names(module: str) -> Modules:
    """A script cannot know which of the folders above it a worker will import it from."""
    if (file := getattr(sys.modules.get(module), "__file__", None)) is None:
        return {}
    own = _module_name(module)
    return {own: _other_names(own, file)}


@cache
def _other_names(own: str, file: str) -> tuple[str, ...]:
    """`billing.tasks` does not answer to `tasks` if there is a `reports/tasks.py` too."""
    path, depth = Path(file).resolve(), own.count(".") + 1

    def is_ambiguous(name: str) -> bool:
        kept = name.count(".") + 1
        if kept >= depth or path.stem == "__init__":
            return False
        pattern = "/".join(["*"] * (depth - kept) + [*path.parts[-kept:]])
        return any(other != path for other in path.parents[depth - 1].glob(pattern))

    return tuple(name for name in _possible_names(file) if name != own and not is_ambiguous(name))


def is_known_as(cls: type, prefix: str) -> bool:
    """Return whether a dotted name that starts with `prefix` can be in this class's file."""
    names = [name for others in other_names(cls.__module__).values() for name in others]
    return any(prefix.startswith(f"{name}.") for name in names)


def resolve(name: str, known: Container[str], modules: Modules) -> str | None:
    """Return the one known name that `name` stands for, under another name of its module."""
    found = {
        candidate
        for module, others in modules.items()
        for other in others
        if name.startswith(f"{other}.") and (candidate := module + name[len(other) :]) in known
    }
    return found.pop() if len(found) == 1 else None


def spellings(known: Collection[str], modules: Modules) -> set[str]:
    """Return what the known names would be under the other names of their modules."""
    return {
        other + name[len(module) :]
        for module, others in modules.items()
        for name in known
        if name.startswith(f"{module}.")
        for other in others
    }


def variant(cls: type) -> str:
    """Return a digest of the plain values that a class holds, closes over or inherits from."""
    attributes = [f"{name}={_spelled(value)}" for name, value in _attributes(cls)]
    return _digest([*map(_spelled, cls.__bases__), *attributes, *map(_spelled, _captured(cls))])


def factory_suffix(cls: type, frame: FrameType) -> str:
    """Name a class for the plain arguments of its factory, if it uses any.

    Another process may have called that factory once too, but with other arguments.
    """
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return ""
    given = inspect.getargvalues(frame)
    if not (
        arguments := [v for name in given.args if isinstance(v := given.locals.get(name), _PLAIN)]
    ):
        return ""
    used = [value for _, value in _attributes(cls) if any(value is one for one in arguments)]
    used += (value for value in _captured(cls) if isinstance(value, _PLAIN))
    return f"#{_digest([*map(repr, used)])}" if used else ""


def _attributes(cls: type) -> list[tuple[str, object]]:
    named = sorted((n, v) for n, v in vars(cls).items() if not n.startswith("__"))
    return [
        (name, getattr(v, "fget", getattr(v, "__func__", v)))
        for name, v in named
        if name != "_abc_impl"
    ]


def _captured(cls: type) -> Iterator[object]:
    """Yield what the class's methods close over, and the defaults of their parameters."""
    for _, function in _attributes(cls):
        if inspect.isfunction(function):
            function = inspect.unwrap(function)
            yield from getattr(function, "__defaults__", None) or ()
            for cell in getattr(function, "__closure__", None) or ():
                with suppress(ValueError):  # a variable that has no value yet
                    yield cell.cell_contents


def _digest(parts: list[str]) -> str:
    return blake2b(ascii(parts).encode(), digest_size=4).hexdigest()


def _spelled(value: object, depth: int = 2) -> str:
    """Spell a value the same in every process. Of most objects, that leaves only the class."""
    if value is None or isinstance(value, _PLAIN):
        return repr(value)
    if depth and isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else value
        return repr([_spelled(item, depth - 1) for item in list(items)[:100]])
    named = value if inspect.isclass(value) or inspect.isroutine(value) else type(value)
    return str(getattr(named, "__qualname__", ""))


@cache
def _script_name(file: str) -> str:
    """Name a script as `import` would from the current folder, or else from its package's."""
    script, folder = Path(file).resolve(), Path.cwd()
    names = _possible_names(file)
    if "." not in names[0] and script.is_relative_to(folder):
        depth = len(script.relative_to(folder).parts)
        return names[depth - 1] if depth <= len(names) else names[0]
    return names[0]


def _module_name(module: str) -> str:
    if module in _SCRIPT_MODULES:
        main = sys.modules[module]
        if spec := getattr(main, "__spec__", None):
            return str(spec.name)
        if file := getattr(main, "__file__", None):
            return _script_name(file)
    return module


@cache
def _possible_names(file: str) -> list[str]:
    """List a file's dotted names, from its outermost package up to the root of the disk."""
    path = Path(file).resolve()
    path = path.parent if path.stem == "__init__" else path
    names, in_package = [path.stem], True
    for folder in path.parents:
        in_package = in_package and (folder / "__init__.py").exists()
        if not (in_package or folder.name.isidentifier()):
            break
        longer = f"{folder.name}.{names[-1]}"
        names = [longer] if in_package else [*names, longer]
    return names
