"""The tutorial's files, taken from its page, do what it says."""

import re
from pathlib import Path

from tests.support.scripts import python, run_script

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
# (name, source) in the page's order. A later version of a file replaces the earlier one.
FILES = re.findall(r"^```python\n# (\w+\.py)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)

FIRST_SIGNUP = """
import asyncio

import httpx

from main import api, app


async def main():
    client = httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://test")
    async with api.router.lifespan_context(api), client:
        print((await client.post("/signups?email=ada@example.com")).text)
        print((await client.get("/jobs/1")).text)
        await app.flush()
        print((await client.get("/jobs/1")).text)
        assert (await client.get("/jobs/2")).status_code == 404


asyncio.run(main())
"""


def write(files, folder):
    for name, source in files:
        (folder / name).write_text(source)


def test_every_python_block_is_a_named_file():
    assert len(FILES) == PAGE.count("```python")


def test_the_first_signup_prints_what_the_page_shows(tmp_path):
    write(FILES[:2], tmp_path)
    lines = run_script(FIRST_SIGNUP, tmp_path).splitlines()
    assert len(lines) == 4
    assert set(lines) <= set(PAGE.splitlines())


def test_the_finished_service_passes_its_own_test(tmp_path):
    write(FILES, tmp_path)
    assert "1 passed" in python("-m", "pytest", "-q", cwd=tmp_path)
    assert not (tmp_path / "jobs.db").exists()
