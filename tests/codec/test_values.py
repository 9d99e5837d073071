"""One rule for payloads, results and steps' results: equal, or refused by name."""

from dataclasses import dataclass, make_dataclass
from itertools import count
from typing import TYPE_CHECKING

import pytest

from queuety_async import InvalidJob, Job, JobFailed, ResultUnavailable, Workflow
from tests.codec.records import (
    ARRIVING,
    REFUSED,
    REPEATED_HOUR,
    SCALARS,
    Credentials,
    Meeting,
    Paid,
    Patch,
    Patches,
    Refunded,
)

if TYPE_CHECKING:
    from fractions import Fraction

_names = count()


def job_class(fields, handle, base=Job):
    name = f"values.{next(_names)}"
    members = {"handle": handle, "handler_name": name, "tries": 1}
    return make_dataclass("Carrier", fields, bases=(base,), namespace=members)


def returning(annotation, value):
    async def handle(self) -> annotation:
        return value

    return job_class([], handle)()


async def as_payload(app, annotation, value):
    seen = []

    async def handle(self):
        seen.append(self.cargo)

    await job_class([("cargo", annotation)], handle).dispatch(value)
    await app.flush()
    return seen[0]


async def as_result(app, annotation, value):
    job_id = await app.dispatch(returning(annotation, value))
    await app.flush()
    return await app.result(job_id)


async def as_handler_s_result(app, annotation, value):
    async def handle(payload) -> annotation:
        return value

    app.register(name := f"values.{next(_names)}", handle)
    job_id = await app.dispatch(name)
    await app.flush()
    return await app.result(job_id)


async def as_step_s_result(app, annotation, value):
    seen, child = [], returning(annotation, value)

    async def handle(self):
        seen.append(await self.run(child))

    job_id = await job_class([], handle, Workflow).dispatch()
    await app.flush()
    await app.result(job_id)
    return seen[0]


@pytest.fixture(params=[as_payload, as_result, as_handler_s_result, as_step_s_result])
def carry(request, app):
    return lambda annotation, value: request.param(app, annotation, value)


async def test_a_record_arrives_equal_and_with_its_class(carry):
    for annotation, value in ARRIVING:
        arrived = await carry(annotation, value)
        assert (arrived, repr(arrived)) == (value, repr(value))


async def test_a_value_that_would_change_is_refused_with_what_differs(carry):
    for annotation, value, words in REFUSED:
        with pytest.raises((InvalidJob, ResultUnavailable, JobFailed), match=words):
            await carry(annotation, value)


async def test_a_refusal_quotes_no_text_from_the_record(carry):
    with pytest.raises((InvalidJob, ResultUnavailable, JobFailed)) as refusal:
        await carry(Credentials, Credentials(user="ada", token="hunter2"))
    assert "hunter2" not in str(refusal.value)
    assert "ada" not in str(refusal.value)


async def test_a_model_remembers_which_fields_were_set(carry):
    sent = Patches(patches=[Patch(name="n"), Patch(email=None)])
    arrived = await carry(Patches, sent)
    assert arrived.model_dump(exclude_unset=True) == {"patches": [{"name": "n"}, {"email": None}]}


async def test_a_model_may_hold_a_time_in_the_repeated_hour(carry):
    arrived = await carry(Meeting, Meeting(at=REPEATED_HOUR))
    assert arrived.at.isoformat() == REPEATED_HOUR.isoformat()


async def test_numpy_s_scalars_arrive_as_python_s(carry):
    for annotation, value, expected in SCALARS:
        arrived = await carry(annotation, value)
        assert (arrived, type(arrived)) == (expected, annotation)


@dataclass
class Unresolvable(Job):
    async def handle(self) -> Fraction:
        return {"numerator": 1}


async def test_an_annotation_that_cannot_be_resolved_is_not_read_as_any(app):
    job_id = await Unresolvable.dispatch()
    await app.flush()
    with pytest.raises(ResultUnavailable, match="Fraction"):
        await app.result(job_id)


@dataclass
class Settle(Job[str]):
    outcome: Paid | Refunded

    handler_name = "values.settle"

    async def handle(self):
        return type(self.outcome).__name__


async def test_a_payload_given_by_name_must_say_which_lookalike_it_means(app):
    with pytest.raises(InvalidJob, match=r'both Paid and Refunded.*"__type__"'):
        app.dispatch("values.settle", {"outcome": {"order": 7}})
    job_id = await app.dispatch("values.settle", {"outcome": {"__type__": "Refunded", "order": 7}})
    await app.flush()
    assert await app.result(job_id) == "Refunded"


async def test_lookalikes_are_no_twins(app):
    first, second = [await Settle.dispatch(kind(7)).unique() for kind in (Paid, Refunded)]
    assert first != second


@pytest.mark.parametrize("payload", [Paid(7), {"at": (1, 2)}, float("nan")])
async def test_a_signal_that_would_change_is_refused(app, payload):
    async def handle(self):
        await self.wait_for_signal("go")

    job_id = await job_class([], handle, Workflow).dispatch()
    with pytest.raises(InvalidJob, match="would become"):
        await app.signal(job_id, "go", payload)
