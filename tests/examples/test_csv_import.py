import subprocess
import sys

import pytest

from examples.csv_import import SAMPLE, WEEK, ImportCustomers, SaveCustomers
from queuety_async import Queuety
from tests.support.processes import ROOT


def test_the_script_skips_bad_rows_and_imports_the_rest_once_approved():
    command = [sys.executable, ROOT / "examples" / "csv_import.py"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert " of 5 rows\n" in ran.stdout
    assert "skipping row 2: Bury: 'not an address' is not an email address" in ran.stdout
    assert "waits for the signal 'approval'" in ran.stdout
    assert ran.stdout.endswith("imported 3 of 5 rows\n")


@pytest.mark.parametrize("ending", ["the import was declined", "nobody answered within a week"])
async def test_nothing_is_saved_without_approval(tmp_path, ending):
    (tmp_path / "customers.csv").write_text(SAMPLE)
    app = Queuety()
    async with app.testing() as queue:
        job_id = await ImportCustomers.dispatch(tmp_path / "customers.csv")
        await queue.flush(raise_errors=False)
        if "declined" in ending:
            await app.signal(job_id, "approval", False)
        else:
            await queue.advance(WEEK + 1)
        await queue.flush()
        assert await app.result(job_id, timeout=0) == ending
        queue.assert_dispatched(SaveCustomers, times=0)
