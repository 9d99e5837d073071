"""Reading type annotations: aliases, generics, and classes that are only partly resolvable."""

import inspect
import typing
from annotationlib import Format
from collections.abc import Collection
from typing import Any

TypeArguments = dict[Any, Any]


def written_annotations(owner: Any) -> dict[str, Any]:
    """Annotations are lazy, so they may name what is defined later, or only for type checkers."""
    return inspect.get_annotations(owner, format=Format.FORWARDREF)


def signature(function: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(
        function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF
    )


def unwrap(annotation: Any) -> Any:
    """Return the type that an alias, `NewType`, `Annotated` or type variable stands for."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Final):
        return unwrap(arguments[0])
    if isinstance(annotation, typing.NewType):
        return unwrap(annotation.__supertype__)
    if isinstance(annotation, typing.TypeVar):
        return unwrap(annotation.__bound__ or Any)
    if isinstance(alias := origin or annotation, typing.TypeAliasType):
        given = dict(zip(alias.__type_params__, arguments, strict=False))
        return unwrap(substitute(alias.__value__, given))
    return annotation


def substitute(annotation: Any, given: TypeArguments) -> Any:
    if isinstance(annotation, typing.TypeVar):
        return given.get(annotation, annotation)
    variables = getattr(annotation, "__parameters__", ()) if typing.get_args(annotation) else ()
    return annotation[tuple(given.get(v, v) for v in variables)] if variables else annotation


def type_arguments(annotation: Any) -> dict[type, TypeArguments]:
    """For a class and each of its bases, return what its type variables stand for."""
    cls = typing.get_origin(annotation) or annotation
    variables = getattr(cls, "__parameters__", ())
    own = dict(zip(variables, typing.get_args(annotation), strict=False))
    found = {cls: own}
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = typing.get_origin(base) or base
        if isinstance(origin, type) and origin not in (object, typing.Generic, typing.Protocol):
            found = type_arguments(substitute(base, own) if own else base) | found
    return found


def field_types(annotation: Any, names: Collection[str]) -> dict[str, Any]:
    """Resolve only these fields: a `ClassVar`'s type may be imported just for type checkers."""
    cls = typing.get_origin(annotation) or annotation
    given, hints = type_arguments(annotation), {}
    for base in reversed(cls.__mro__):
        own = {name: kind for name, kind in written_annotations(base).items() if name in names}
        nested = {name: value for name, value in vars(base).items() if name not in names}
        nested |= {base.__name__: base} | _type_parameters(base)
        holder = type(base.__name__, (), {"__annotations__": own, "__module__": base.__module__})
        for name, hint in typing.get_type_hints(holder, localns=nested).items():
            hints[name] = substitute(hint, given.get(base, {}))
    return hints


def return_type(function: Any, owner: type | None = None) -> Any:
    """Resolve a function's return annotation alone. Return `inspect.Signature.empty` if none."""
    function = inspect.unwrap(function)
    written = written_annotations(function)
    if "return" not in written:
        return inspect.Signature.empty
    holder = type("Returns", (), {"__annotations__": {"value": written["return"]}})
    nested = {} if owner is None else {**vars(owner), **_type_parameters(owner)}
    return typing.get_type_hints(holder, getattr(function, "__globals__", {}), nested)["value"]


def _type_parameters(cls: type) -> dict[str, Any]:
    return {variable.__name__: variable for variable in getattr(cls, "__type_params__", ())}
