"""A workflow that is under way while its code changes."""

import pytest

from queuety_async import JobFailed
from tests.support.queues import advance

ORDER = """
@dataclass
class Plan:
    topic: str
    {field}

@dataclass
class MakePlan(Job[Plan]):
    async def handle(self):
        ran.append("plan")
        return Plan("tea")

@dataclass
class Act(Job[None]):
    action: str

    async def handle(self):
        ran.append(self.action)

class Order(Workflow[str]):
    async def handle(self):
        try:
            await self.run(MakePlan())
        except Exception:
            ran.append("caught")
        await self.run(Act("charge"))
        await self.run(Act("e-mail"))
        answer = await self.wait_for_signal("go")
        {step}
        return answer
"""


def order(field="", step=""):
    return ORDER.format(field=field, step=step)


async def test_a_failure_to_replay_discards_no_step_and_no_signal(app, shop):
    job_id = await shop.deploy(order()).Order.dispatch()
    await app.flush()
    shop.deploy(order(field="owner: str"))
    await app.signal(job_id, "go", "yes")
    await app.flush()
    with pytest.raises(JobFailed, match=r"step 1 cannot be replayed.*`owner`"):
        await app.result(job_id)
    shop.deploy(order())
    await app.retry(job_id)
    await app.flush()
    assert (await app.result(job_id), shop.ran) == ("yes", ["plan", "charge", "e-mail"])


@pytest.mark.parametrize(
    ("newer", "wanted"),
    [
        (order(step="await self.sleep(60)"), "whose code takes step 5"),
        (order(field="owner: str = ''"), "that knows the field 'owner' in the result"),
    ],
    ids=["a step is appended", "a result gains a field"],
)
async def test_an_old_worker_leaves_a_workflow_that_is_ahead_of_it(app, shop, newer, wanted):
    job_id = await shop.deploy(newer).Order.dispatch()
    await app.flush()
    if "sleep" in newer:
        await app.signal(job_id, "go", "yes")
        await app.flush()
    shop.deploy(order())
    await (advance(app, 61) if "sleep" in newer else app.signal(job_id, "go", "yes"))
    await app.flush()
    job = await app.get(job_id)
    assert (job.status, job.attempts) == ("pending", 0)
    assert f"waits for a worker {wanted}" in await app.explain(job_id)
    shop.deploy(newer)
    await app.flush()
    assert (await app.result(job_id), shop.ran) == ("yes", ["plan", "charge", "e-mail"])
