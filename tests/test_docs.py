"""The examples of the README and of each page under docs/ really run."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import pages

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if pages.python_of(page.read_text()).strip()]


def run_page(page, folder):
    command = [sys.executable, "-P", "-W", "error::RuntimeWarning", pages.__file__, page]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    ran = run_page(page, tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "never awaited" not in ran.stderr


def test_a_broken_example_is_reported_at_its_line_and_a_marked_one_is_left_out(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nimport asyncio\nawait asyncio.sleep(0)\n```\n"
        "<!-- not run -->\n```python\nraise KeyError\n```\n"
        "```sh\nls -l\n```\n"
        "- In a list:\n  ```python\n  assert asyncio is None\n  ```\n"
    )
    ran = run_page(page, tmp_path)
    assert ran.returncode == 1
    assert 'page.md", line 14' in ran.stderr
    assert ran.stderr.endswith("AssertionError\n")


def test_the_tests_that_a_page_shows_are_run(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nasync def test_it():\n    raise KeyError('shown')\n```\n")
    assert "KeyError: 'shown'" in run_page(page, tmp_path).stderr
