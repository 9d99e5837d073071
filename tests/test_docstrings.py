import importlib
import inspect
from functools import cached_property
from types import FunctionType

import pytest


def undocumented(name, value):
    is_ours = getattr(value, "__module__", "").startswith("queuety_async")
    if is_ours and (inspect.isclass(value) or inspect.isfunction(value)) and not value.__doc__:
        yield name
    if is_ours and inspect.isclass(value):
        bases = [cls for cls in value.__mro__ if cls.__module__.startswith("queuety_async")]
        for attribute, member in (item for cls in bases for item in vars(cls).items()):
            is_code = isinstance(member, FunctionType | property | cached_property | classmethod)
            if is_code and attribute[0] != "_" and not inspect.getdoc(getattr(value, attribute)):
                yield f"{name}.{attribute}"


@pytest.mark.parametrize("package", ["", ".middleware", ".testing", ".dashboard"])
def test_every_public_name_has_a_docstring(package):
    module = importlib.import_module(f"queuety_async{package}")
    assert [
        gap for name in module.__all__ for gap in undocumented(name, getattr(module, name))
    ] == []
