import os

import pytest


def missing_program(advice):
    """Skip a test for want of a program, except in CI, where that is a failure."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(advice)
    pytest.skip(advice)
