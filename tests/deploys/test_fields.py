"""Code that does not fit a job leaves it alone."""

import pytest

from queuety_async import InvalidJob
from tests.support.latches import explained, noop
from tests.support.queues import counts, reaches

PURGE = """
@dataclass
class Purge(Job):
    tenant: str
    {}

    async def handle(self):
        ran.append(vars(self))
"""
OLD, NEW = PURGE.format(""), PURGE.format("dry_run: bool = False")


@pytest.mark.parametrize("limited", [False, True])
async def test_a_job_with_an_unknown_field_waits_for_code_that_knows_it(app, shop, limited, caplog):
    pending = shop.deploy(NEW).Purge.dispatch("acme", dry_run=True)
    job_id = await (pending.concurrency_group("g", 1) if limited else pending)
    await shop.deploy(OLD).Purge.dispatch("globex")
    assert await app.flush() == 1
    job, (queue,) = await app.get(job_id), await app.queues()
    assert (job.status, job.attempts, job.errors) == ("pending", 0, [])
    assert "waits for a worker that knows the field 'dry_run'" in await app.explain(job_id)
    assert queue.unserved_handlers == [job.handler]
    assert queue.unserved_reasons == {job.handler: "that knows the field 'dry_run'"}
    assert "'dry_run'" in caplog.text
    assert await app.limits() == []

    shop.deploy(NEW)
    await app.flush()
    assert shop.ran == [{"tenant": "globex"}, {"tenant": "acme", "dry_run": True}]
    assert (await app.queues())[0].unserved_reasons == {}


async def test_a_running_worker_takes_what_another_did_not_fit(app, shop, database):
    """The line is made by hand, as if by an old worker that is still alive."""
    module = shop.deploy(NEW)
    async with app.worker():
        await app.result(await module.Purge.dispatch("first"))
        job_id = await module.Purge.dispatch("acme", dry_run=True).delay(1000)
        gate = f"unfit:{shop.name}.Purge\nthat knows the field"
        await database.sql(f"update {{jobs}} set stage = 'unserved', gate = '{gate}', need = ''")
        await reaches(app, job_id, "completed")


async def test_an_unknown_field_inside_a_record_is_not_dropped_either(app, shop):
    source = """
        @dataclass
        class Line:
            sku: str
            {}

        @dataclass
        class Ship(Job):
            lines: list[Line]

            async def handle(self):
                ran.append(self)
    """
    new = shop.deploy(source.format("gift: bool = False"))
    job_id = await new.Ship.dispatch([new.Line("a"), new.Line("b", gift=True)])
    shop.deploy(source.format(""))
    await app.flush()
    assert "the field 'lines.gift'" in await app.explain(job_id)


async def test_upgrade_says_what_became_of_an_old_field(app, shop):
    await shop.deploy(PURGE.format("cc: str | None = None")).Purge.dispatch("acme", cc="ada")
    shop.deploy(
        PURGE.format("""copy_to: str | None = None

    @classmethod
    def upgrade(cls, payload):
        if "cc" in payload:
            payload["copy_to"] = payload.pop("cc")
        return payload""")
    )
    await app.dispatch(f"{shop.name}.Purge", {"tenant": "globex", "cc": "bob"})
    with pytest.raises(InvalidJob, match="has no field 'bcc'"):
        app.dispatch(f"{shop.name}.Purge", {"tenant": "globex", "bcc": "bob"})
    await app.flush()
    assert [fields["copy_to"] for fields in shop.ran] == ["ada", "bob"]


async def test_the_log_says_that_a_payload_no_longer_fits_and_blames_no_hook(app, shop, caplog):
    await shop.deploy(OLD).Purge.dispatch("acme")
    shop.deploy(
        PURGE.format("region: str\n    tries = 1\n    def failed(self, error): ran.append(0)")
    )
    await app.flush()
    assert (await counts(app), shop.ran) == ({"buried": 1}, [])
    assert "failed() cannot be called, because the payload does not fit" in caplog.text
    assert "raised" not in caplog.text


async def test_jobs_above_every_worker_s_budget_wait_for_a_larger_one(app):
    app.register("render", noop, cost_units=8)
    first, *_ = await app.batch([{"handler": "render"}] * 20)
    async with app.worker(cost_budget=4):
        await explained(app, first, "waits for a worker with a larger cost_budget")
        async with app.worker(cost_budget=8):
            await reaches(app, first, "completed")
    await app.flush()
    assert await counts(app) == {"completed": 20}


RECORD = """
import msgspec, pydantic

class Patch({base}):
    name: str | None = None
    {more}

@dataclass
class Apply(Job):
    patches: list[Patch]

    async def handle(self):
        ran.extend(self.patches)
"""


async def test_an_unknown_field_of_a_struct_is_not_dropped(app, shop):
    new = shop.deploy(RECORD.format(base="msgspec.Struct", more="dry_run: bool = False"))
    job_id = await new.Apply.dispatch([new.Patch("n", True)])
    shop.deploy(RECORD.format(base="msgspec.Struct", more=""))
    await app.flush()
    assert "the field 'patches.dry_run'" in await app.explain(job_id)


async def test_a_renamed_field_that_was_not_set_stays_so(app, shop):
    old = shop.deploy(RECORD.format(base="pydantic.BaseModel", more="mail: str | None = None"))
    await old.Apply.dispatch([old.Patch(name="n"), old.Patch(mail="m")])
    renamed = "email: str | None = pydantic.Field(None, validation_alias='mail')"
    shop.deploy(RECORD.format(base="pydantic.BaseModel", more=renamed))
    await app.flush()
    dumped = [patch.model_dump(exclude_unset=True) for patch in shop.ran]
    assert dumped == [{"name": "n"}, {"email": "m"}]
