"""A CSV import as one workflow: it checks rows in parallel, skips bad ones and waits for approval.

Run `python examples/csv_import.py`, or give it a file with the columns name, email and age.
"""

import asyncio
import csv
import logging
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from queuety_async import Bury, Job, JobFailed, Queuety, Workflow

SAMPLE = """name,email,age
Customer 1,one@example.com,34
Customer 2,not an address,51
Customer 3,three@example.com,28
Customer 4,four@example.com,forty
Customer 5,five@example.com,45
"""
WEEK = 7 * 24 * 3600

Row = dict[str, str]


@dataclass
class Customer:
    name: str
    email: str
    age: int


@dataclass
class Review:
    good: int
    problems: list[str]


@dataclass
class ReadRows(Job[list[Row]]):
    """A step of its own, so that replays see the same rows even if the file changes."""

    path: Path

    def handle(self) -> list[Row]:
        try:
            with self.path.open(newline="", encoding="utf-8-sig") as file:
                rows = list(csv.DictReader(file))
        except (OSError, UnicodeError, csv.Error) as error:
            raise Bury(f"cannot read {self.path}: {error}") from error
        return [{key: row.get(key) or "" for key in ("name", "email", "age")} for row in rows]


@dataclass
class CheckRow(Job[Customer]):
    row: Row
    concurrency_group = "address lookups"
    concurrency_limit = 2

    async def handle(self) -> Customer:
        await asyncio.sleep(0.05)  # stands for a call to an address service
        # Another attempt would not mend a bad row, so it is buried at once.
        if "@" not in self.row["email"]:
            raise Bury(f"{self.row['email']!r} is not an email address")
        if not self.row["age"].isdecimal():
            raise Bury(f"{self.row['age']!r} is not an age")
        return Customer(self.row["name"], self.row["email"], int(self.row["age"]))


@dataclass
class AskForApproval(Job[None]):
    review: Review

    async def handle(self) -> None:
        print(f"{self.review.good} rows are good")
        for problem in self.review.problems:
            print(f"skipping {problem}")


@dataclass
class SaveCustomers(Job[int]):
    customers: list[Customer]

    async def handle(self) -> int:
        return len(self.customers)  # an application would write them to its database here


@dataclass
class ImportCustomers(Workflow[str]):
    path: Path
    max_cost_units = 10_000

    async def handle(self) -> str:
        rows = await self.run(ReadRows(self.path))
        checked = await self.run_all([CheckRow(row) for row in rows], return_exceptions=True)
        customers = [result for result in checked if isinstance(result, Customer)]
        problems = [
            f"row {number}: {result.reason}"
            for number, result in enumerate(checked, 1)
            if isinstance(result, JobFailed)
        ]
        await self.run(AskForApproval(Review(len(customers), problems)))
        try:
            approved = await self.wait_for_signal("approval", timeout=WEEK)
        except TimeoutError:
            return "nobody answered within a week"
        if not approved:
            return "the import was declined"
        return f"imported {await self.run(SaveCustomers(customers))} of {len(rows)} rows"


async def follow(app: Queuety, job_id: int) -> None:
    """Show the workflow's progress, and approve it once it asks."""
    shown = None
    while (job := await app.get(job_id)).finished_at is None:
        if job.progress is not None and job.progress != shown:
            shown = job.progress
            print(f"checked {shown.done} of {shown.total} rows")
        workflow = await app.workflow(job_id)
        if workflow is not None and workflow.steps[-1].kind == "signal":
            print(await app.explain(job_id), "Approving.")
            return await app.signal(job_id, "approval", True)
        await asyncio.sleep(0.02)


async def main(folder: Path) -> None:
    sample = folder / "customers.csv"
    sample.write_text(SAMPLE)
    path = Path(sys.argv[1]).absolute() if len(sys.argv) > 1 else sample
    app = Queuety(f"sqlite:///{folder / 'jobs.db'}")
    async with app.worker():
        job_id = await ImportCustomers.dispatch(path)
        await follow(app, job_id)
        print(await app.result(job_id))


if __name__ == "__main__":
    logging.getLogger("queuety_async.jobs").setLevel(logging.CRITICAL)  # it reports bad rows itself
    with tempfile.TemporaryDirectory() as temporary:
        try:
            asyncio.run(main(Path(temporary)))
        except JobFailed as failure:
            sys.exit(str(failure))
