"""Runs the Python blocks of a Markdown page as one module: `python -P pages.py PAGE`."""

import ast
import asyncio
import inspect
import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType

BLOCK = re.compile(
    r"(?P<mark><!-- not run -->\n)?^ *```python\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL
)


def python_of(markdown):
    """The code to run, each line at its own number, so that a traceback points into the page."""
    code = ""
    for block in BLOCK.finditer(markdown):
        if not block["mark"]:
            code += "\n" * (markdown.count("\n", 0, block.start("code")) - code.count("\n"))
            code += textwrap.dedent(block["code"])
    return code


async def finish(module, started):
    await started
    for name, test in list(vars(module).items()):
        shown = name.startswith("test_") and inspect.iscoroutinefunction(test)
        if shown and not inspect.signature(test).parameters:
            await test()


def run(page):
    # Dataclasses, annotations and jobs' names all look their module up by its name.
    module = sys.modules["example"] = ModuleType("example")
    sys.path.insert(0, str(Path.cwd()))
    source = python_of(page.read_text())
    started = eval(compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
    # A page with no top-level await has already run, outside any event loop.
    asyncio.run(finish(module, started or asyncio.sleep(0)))


if __name__ == "__main__":
    run(Path(sys.argv[1]))
