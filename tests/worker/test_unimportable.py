import sys

import pytest

from queuety_async import JobFailed


async def test_a_handler_that_a_child_cannot_import_is_told_where_to_go(app, monkeypatch):
    def from_a_cell(payload): ...

    # Like a notebook's, it is in this process's module but not in the module's file.
    from_a_cell.__qualname__ = "from_a_cell"
    monkeypatch.setattr(sys.modules[__name__], "from_a_cell", from_a_cell, raising=False)
    app.register("cell", from_a_cell, executor="process", max_attempts=1)
    job_id = await app.dispatch("cell")
    await app.flush()
    with pytest.raises(JobFailed, match="define it at the top of a module"):
        await app.result(job_id)
