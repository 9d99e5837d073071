import pytest

from tests.workflows import scripts


@pytest.fixture(autouse=True)
def fresh_scripts():
    for record in (scripts.scripts, scripts.ran, scripts.broken):
        record.clear()
