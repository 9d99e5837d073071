"""The manual's recipe for Sentry, with a transport that stays in this process."""

import re

from tests.support.processes import ROOT
from tests.support.scripts import run_script

PROGRAM = """
import asyncio
import sentry_sdk
from queuety_async import Middleware, Outcome, Queuety, RunningJob, Snooze

class Local(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            print(event["exception"]["values"][-1]["type"], event["tags"]["outcome"])

sentry_sdk.init("https://key@localhost/1", transport=Local)
{recipe}

async def work(payload):
    if payload["do"] == "hang":
        await asyncio.Event().wait()
    raise Snooze(60) if payload["do"] == "snooze" else KeyError("lost")

async def main():
    async with Queuety("sqlite:///:memory:", middleware=[ReportToSentry()]) as app:
        app.register("work", work, timeout=0.05, max_attempts=2, backoff=[0])
        for action in ("snooze", "hang", "fail"):
            await app.dispatch("work", dict(do=action))
            await app.flush()

asyncio.run(main())
"""


def test_each_failure_is_one_event_and_a_snooze_is_none(tmp_path):
    manual = (ROOT / "docs/middleware.md").read_text()
    (recipe,) = re.findall(r"```python\n(import sentry_sdk\n.*?)```", manual, re.DOTALL)
    assert run_script(PROGRAM.format(recipe=recipe), tmp_path).splitlines() == [
        f"{error} {outcome}"
        for error in ("JobTimeout", "KeyError")
        for outcome in ("retried", "buried")
    ]
