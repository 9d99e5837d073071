"""Jobs of both styles at once, with a retry, a timeout and a burial.

Run `make demo`, or for Postgres `make demo URL=postgresql://user@host/name`.
"""

import asyncio
import logging
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

from queuety_async import Bury, Job, JobFailed, Queuety, current_job

app = Queuety()


@dataclass
class SendEmail(Job[str]):
    to: str

    async def handle(self) -> str:
        await asyncio.sleep(0.5)
        return f"sent to {self.to}"


@dataclass
class CallFlakyApi(Job[str]):
    tries = 3
    backoff = [0.2]

    async def handle(self) -> str:
        if current_job().attempt == 1:
            raise ConnectionError("the API hung up")
        return "answered"


@dataclass
class ChargeCard(Job[None]):
    card: str

    async def handle(self) -> None:
        raise Bury("the card has expired")

    async def failed(self, exception: BaseException) -> None:
        print(f"failed() hook: telling the owner of card {self.card} that {exception}")


@app.handler("resize")
def resize(payload: dict[str, int]) -> str:
    time.sleep(0.5)  # a plain function runs in a thread, so it may block
    return f"{payload['width']} px wide"


@app.handler("hang", timeout=0.3, max_attempts=1)
async def hang(payload: dict[str, int]) -> None:
    await asyncio.sleep(60)


async def main() -> None:
    began = time.monotonic()
    async with app.worker():
        ids = [await SendEmail.dispatch(f"user{n}@example.com") for n in range(3)]
        ids += [await app.dispatch("resize", {"width": width}) for width in (320, 1280)]
        ids.append(await CallFlakyApi.dispatch())
        ids.append(await app.dispatch("hang"))
        ids.append(await ChargeCard.dispatch("4242"))
        for job_id in ids:
            with suppress(JobFailed):
                await app.result(job_id)
            job = await app.get(job_id)
            errors = ", ".join(f"{error.type}: {error.message}" for error in job.errors)
            outcome = f"{job.result} (after {errors})" if job.result and errors else job.result
            print(f"{job.id:>3}  {job.handler:<18} {job.status:<10} {outcome or errors}")
    print(f"{len(ids)} jobs, five of which take 0.5 s each, in {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    logging.getLogger("queuety_async").addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory() as folder:
        app.configure(sys.argv[1] if len(sys.argv) > 1 else f"sqlite:///{folder}/demo.db")
        asyncio.run(main())
