import threading
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import pytest

from queuety_async import InvalidJob, Job, Priority, Queuety, current_job
from tests.support.queues import counts
from tests.support.scripts import python


@dataclass
class Greet(Job):
    name: str
    greeting: str = "Hello"

    async def handle(self):
        return f"{self.greeting}, {self.name}"


class PlainGreet(Job):
    def __init__(self, name: str, *, greeting: str = "Hello"):
        self.name = name
        self.greeting = greeting

    handle = Greet.handle


@dataclass(frozen=True, slots=True)
class SlottedGreet(Job):
    name: str
    greeting: str = "Hello"

    tries = 2
    handle = Greet.handle


@dataclass
class InheritedGreet(Greet):
    loud: bool = False


class ThreadedGreet(Greet):
    def handle(self):
        assert threading.current_thread() is not threading.main_thread()
        assert current_job().instance is self
        return f"{self.greeting}, {self.name}"


@pytest.mark.parametrize("cls", [Greet, PlainGreet, SlottedGreet, InheritedGreet, ThreadedGreet])
async def test_a_class_runs_under_its_dotted_name_however_it_is_dispatched(app, cls):
    name = f"{__name__}.{cls.__name__}"
    ids = [
        await cls.dispatch("Ada", greeting="Hi"),
        await app.dispatch(cls("Ada", greeting="Hi")),
        await app.dispatch(name, {"name": "Ada", "greeting": "Hi"}),
    ]
    assert await app.flush() == 3
    for job_id in ids:
        job = await app.get(job_id)
        assert (job.handler, job.result) == (name, "Hi, Ada")
        assert job.payload.items() >= {("name", "Ada"), ("greeting", "Hi")}


async def test_settings_may_be_attributes_class_variables_or_properties(app):
    @dataclass
    class Export(Job):
        tenant: str

        priority = Priority.HIGH
        tries: ClassVar[int] = 7

        @property
        def queue(self):
            return f"exports-{self.tenant}"

        @cached_property
        def timeout(self):
            return 5

        async def handle(self): ...

    job = await app.get(await Export.dispatch("acme"))
    assert (job.queue, job.priority, job.max_attempts) == ("exports-acme", Priority.HIGH, 7)


async def test_the_dispatch_call_beats_the_class_except_for_its_tries(app):
    class Stubborn(Job):
        priority = Priority.HIGH
        tries = 7

        async def handle(self): ...

    job = await app.get(await Stubborn.dispatch().with_priority(Priority.LOW).max_attempts(2))
    assert (job.priority, job.max_attempts) == (Priority.LOW, 7)
    assert (await app.get(await Greet.dispatch("Ada").max_attempts(2))).max_attempts == 2


def define(source):
    exec(f"@dataclass\nclass Faulty(Job):\n    {source}", {**globals(), "ClassVar": ClassVar})


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("tries: int = 5", "write `tries = ...` with no annotation"),
        ("queue: str", "choose another name"),
        ("dispatch: bool", "choose another name"),
        ("def __init__(self, timeout: int): ...", "choose another name"),
        ("max_attempts = 5", "write `tries = ...`"),
        ("max_attempts: ClassVar[int] = 5", "write `tries = ...`"),
        ("max_attempts: int = 5", "write `tries = ...`"),
        ("max_cost_units = 5", "must subclass Workflow"),
        ("retries = 5", "write `tries = ...`"),
        ("timout = 5", "write `timeout = ...`"),
        ("concurency_limit = 5", "write `concurrency_limit = ...`"),
        ("tries = 0", "Faulty.tries must be a whole number"),
        ("rate_limit = '10/s'", "must be (max, window)"),
        ("def queue(self): ...", "add @property"),
        ("handler_aliases = 'old'", "must be a list of names"),
        ("async def handle(self, payload): ...", "handle must take (self)"),
        ("async def failed(self): ...", "failed must take (self, exception)"),
        ("async def handle(self): yield", "is a generator"),
    ],
)
def test_a_class_that_would_not_do_what_it_says_is_refused_when_defined(source, advice):
    with pytest.raises(InvalidJob) as refusal:
        define(f"{source}\n    " + ("" if "handle(" in source else "def handle(self): ..."))
    assert advice in str(refusal.value)


def test_a_near_miss_in_a_mixin_is_refused_too():
    class Persistent:
        max_attempts = 5

    with pytest.raises(InvalidJob, match="write `tries = "):
        type("Mixed", (Persistent, Job), {})


class Undecorated(Job):
    name: str

    async def handle(self): ...


class Unannotated(Undecorated):
    def __init__(self, name):
        self.name = name


class Forgetful(Undecorated):
    def __init__(self, name: str):
        self._name = name


class SelfConfiguring(Undecorated):
    def __init__(self, name: str):
        self.name = self.queue = name


@dataclass
class Idle(Job):
    name: str


@pytest.mark.parametrize(
    ("cls", "advice"),
    [
        (Undecorated, "is @dataclass missing"),
        (Unannotated, "'name' of Unannotated must be a named one with a type annotation"),
        (Forgetful, "must keep its parameter 'name'"),
        (SelfConfiguring, "make it a class attribute or a property"),
        (Idle, "has no `handle` method"),
    ],
)
def test_a_class_that_a_worker_could_not_rebuild_is_refused_at_dispatch(cls, advice):
    with pytest.raises(InvalidJob, match=advice):
        cls.dispatch("Ada")


def test_wrong_arguments_are_refused_at_the_call():
    app = Queuety()
    for call, advice in [
        (lambda: Greet.dispatch(), "'name'"),
        (lambda: Greet.dispatch(7), r"Greet\.name"),
        (lambda: app.dispatch(Greet), "pass an instance"),
        (lambda: app.dispatch(Greet("Ada"), {}), "takes no other"),
        (lambda: app.dispatch(f"{__name__}.Greet", {"nmae": "Ada"}), "did you mean 'name'"),
        (lambda: app.dispatch(print), "is not a job"),
    ]:
        with pytest.raises(InvalidJob, match=advice):
            call()


async def test_a_field_may_share_a_name_with_a_parameter_of_dispatch(app):
    @dataclass
    class Classify(Job):
        cls: str
        condition: str

        async def handle(self): ...

    for pending in (Classify.dispatch, lambda **fields: Classify.dispatch_if(True, **fields)):
        job = await app.get(await pending(cls="a", condition="b"))
        assert job.payload == {"cls": "a", "condition": "b"}


async def test_an_alias_runs_the_jobs_queued_before_a_rename(app):
    queued = await app.dispatch("classes.before", {"name": "Ada"})

    class Renamed(Greet):
        handler_name = "classes.after"
        handler_aliases = ["classes.before"]

    class Child(Renamed): ...

    assert await app.flush() == 1
    assert await app.result(queued) == "Hello, Ada"
    assert (await app.get(await Renamed.dispatch("Ada"))).handler == "classes.after"
    assert (await app.get(await Child.dispatch("Ada"))).handler.endswith(".Child")
    with pytest.raises(InvalidJob, match="already belongs to"):

        class Rival(Greet):
            handler_name = "classes.before"


async def test_a_stored_payload_that_no_longer_fits_fails_only_its_own_attempt(app, database):
    outdated = await Greet.dispatch("Ada").max_attempts(1)
    await database.sql("update {jobs} set payload = '{{\"name\": 7}}'")
    await Greet.dispatch("Grace")
    await app.flush()
    assert await counts(app) == {"buried": 1, "completed": 1}
    assert "Greet.name" in (await app.get(outdated)).errors[0].message


def test_a_class_has_its_importable_name_also_when_its_file_is_run(tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    (tmp_path / "shop/jobs.py").write_text(
        "from queuety_async import Job\n"
        "class Ship(Job):\n"
        "    async def handle(self): ...\n"
        "print(Ship.dispatch().handler)\n"
    )
    for arguments in (["shop/jobs.py"], ["-m", "shop.jobs"], ["-c", "import shop.jobs"]):
        assert python(*arguments, cwd=tmp_path) == "shop.jobs.Ship\n"
