"""A worker never runs other code than was dispatched."""

import textwrap
from dataclasses import dataclass

import pytest

from queuety_async import InvalidJob, Job
from tests.support.scripts import python


def exporter(format_name, slots):
    @dataclass(slots=slots)
    class Export(Job[str]):
        async def handle(self):
            return format_name

    return Export


@pytest.mark.parametrize("slots", [False, True])
async def test_each_class_of_a_factory_runs_its_own_code(app, slots):
    classes = [exporter(format_name, slots) for format_name in ("csv", "pdf")]
    ids = [await cls.dispatch() for cls in classes]
    await app.flush()
    assert [await app.result(job_id) for job_id in ids] == ["csv", "pdf"]


async def test_classes_that_no_name_can_tell_apart_are_refused(app):
    def sender(client):
        class Send(Job):
            async def handle(self):
                return id(client)

        return Send

    first, _ = sender(object()), sender(object())
    with pytest.raises(InvalidJob, match="handler_name"):
        first.dispatch()


async def test_a_class_may_be_redefined_as_in_a_notebook(app, shop):
    cell = "class Greet(Job):\n    async def handle(self):\n        return {!r}"
    old = shop.deploy(cell.format("old"))
    queued = await old.Greet.dispatch()
    later = await shop.deploy(cell.format("new")).Greet.dispatch()
    await app.flush()
    assert [await app.result(job_id) for job_id in (queued, later)] == ["new", "new"]


SCRIPT = """
    from queuety_async import Job, Queuety

    app = Queuety()

    class Hello(Job):
        async def handle(self):
            print("hello")

    if __name__ == "__main__":
        with app:
            Hello.dispatch().blocking()
"""


@pytest.mark.parametrize(
    ("packages", "run_in", "work_in", "module"),
    [
        ([], ".", ".", "src.shop.jobs"),
        ([], "src/shop", ".", "src.shop.jobs"),
        ([], ".", "src", "shop.jobs"),
        ([], ".", "src/shop", "jobs"),
        (["src/shop"], ".", "src", "shop.jobs"),
        (["src/shop"], "src/shop", ".", "src.shop.jobs"),
        (["src/shop"], ".", "src/shop", "jobs"),
    ],
)
def test_a_script_s_job_is_run_by_a_worker_that_imports_its_file(
    database, tmp_path, packages, run_in, work_in, module
):
    file = tmp_path / "src/shop/jobs.py"
    file.parent.mkdir(parents=True)
    file.write_text(textwrap.dedent(SCRIPT))
    for package in packages:
        (tmp_path / package / "__init__.py").touch()
    python(file, cwd=tmp_path / run_in, env=database.env)
    flush = "-m", "queuety_cli", "flush", "--app", f"{module}:app"
    assert "hello" in python(*flush, cwd=tmp_path / work_in, env=database.env)


async def test_a_worker_whose_factory_had_other_arguments_leaves_the_job(app, shop):
    source = """
        def make(action):
            class Act(Job):
                async def handle(self):
                    ran.append(action)
            return Act
    """
    archive = await app.dispatch(shop.deploy(source).make("archive")())
    delete = await app.dispatch(shop.deploy(source).make("delete")())
    assert (await app.get(archive)).handler != (await app.get(delete)).handler


def test_a_file_of_the_same_name_in_another_folder_does_not_run_a_script_s_job(database, tmp_path):
    for folder in ("billing", "reports"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "jobs.py").write_text(textwrap.dedent(SCRIPT))
    python("jobs.py", cwd=tmp_path / "billing", env=database.env)
    flush = "-m", "queuety_cli", "flush", "--app", "reports.jobs:app"
    assert "hello" not in python(*flush, cwd=tmp_path, env=database.env)
