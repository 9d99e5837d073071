"""A plain script, with no async code of its own: checksum files in parallel.

python examples/script.py FILE...
"""

import asyncio
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

from queuety_async import Bury, Job, JobFailed, Queuety

app = Queuety("sqlite:///checksums.db")


@dataclass
class Checksum(Job[str]):
    path: Path

    def handle(self) -> str:  # a plain `def` runs in a thread
        if not self.path.is_file():
            raise Bury("it is not a file")  # so trying again would not help
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def main(paths: list[Path]) -> int:
    failures = 0
    with app:
        ids = app.batch(Checksum(path.absolute()) for path in paths).blocking()
        asyncio.run(app.flush(concurrency=4))
        for path, job_id in zip(paths, ids, strict=True):
            try:
                print(f"{app.result(job_id, timeout=60).blocking()}  {path}")
            except JobFailed as error:
                print(f"{path}: {error.reason}", file=sys.stderr)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
