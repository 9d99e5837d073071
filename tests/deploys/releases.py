"""Versions of one module, which replace each other in this process as a deploy would."""

import sys
import textwrap
import types
from itertools import count

PRELUDE = """
from dataclasses import dataclass
from queuety_async import Job, Workflow
"""
_numbers = count()


class Releases:
    def __init__(self):
        self.name = f"shop{next(_numbers)}"
        self.ran = []

    def deploy(self, source):
        module = sys.modules[self.name] = types.ModuleType(self.name)
        module.ran = self.ran
        exec(PRELUDE + textwrap.dedent(source), vars(module))
        return module
