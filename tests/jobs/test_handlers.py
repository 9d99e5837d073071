import sys
import threading
from functools import partial

import pytest

from queuety_async import ConfigurationError, Handler, InvalidJob, Job, Priority, Queuety
from tests.support.queues import advance, counts


class Double(Handler):
    async def handle(self, payload):
        return payload["n"] * 2


class Configured(Double):
    def config(self):
        return {"queue": "media", "priority": Priority.HIGH, "max_attempts": 5}


class Callable:
    async def __call__(self, payload):
        return payload["n"] * 2


class Needy(Double):
    def __init__(self, client): ...


class DeafHook(Double):
    async def failed(self, exception): ...


async def multiply(factor, payload):
    return payload["n"] * factor


def in_a_thread(payload):
    assert threading.current_thread() is not threading.main_thread()
    return payload["n"] * 2


async def test_classes_instances_and_functions_are_all_handlers(app):
    handlers = [
        Double,
        Double(),
        Double().handle,
        Callable(),
        partial(multiply, 2),
        lambda payload: multiply(2, payload),
        in_a_thread,
    ]
    for number, handler in enumerate(handlers):
        app.register(f"double-{number}", handler)
    ids = [await app.dispatch(f"double-{number}", {"n": 21}) for number in range(len(handlers))]
    await app.flush()
    assert [(await app.get(job_id)).result for job_id in ids] == [42] * len(handlers)


async def test_a_registered_class_gets_a_new_instance_for_each_job(app):
    instances = []

    @app.handler("remember")
    class Remember(Handler):
        async def handle(self, payload):
            instances.append(self)

    await app.batch([{"handler": "remember"}] * 2)
    await app.flush()
    assert [type(instance) for instance in set(instances)] == [Remember, Remember]


async def test_the_dispatch_call_beats_the_decorator_which_beats_config(app):
    app.handler("resize", queue="images")(Configured)
    plain = await app.get(await app.dispatch("resize"))
    assert (plain.queue, plain.priority, plain.max_attempts) == ("images", Priority.HIGH, 5)
    own = await app.get(await app.dispatch("resize").on_queue("x").with_priority(0).max_attempts(1))
    assert (own.queue, own.priority, own.max_attempts) == ("x", Priority.LOW, 1)


@pytest.mark.parametrize(
    ("handler", "config", "advice"),
    [
        (Double, {"timout": 5}, "did you mean 'timeout'"),
        (Double, {"tries": 5}, "use 'max_attempts'"),
        (Double, {"rate_limit": 5}, r"must be \(max, window\)"),
        (Handler, {}, "must be a function, or have a `handle` method"),
        ("resize", {}, "must be a function"),
        (Needy, {}, "register an instance"),
        (lambda: None, {}, r"must take \(payload\)"),
        (DeafHook, {}, r"must take \(payload, exception\)"),
        (lambda payload: (yield), {}, "is a generator"),
        (Job, {}, "needs no registering"),
    ],
)
def test_a_handler_that_cannot_work_is_refused_when_registered(handler, config, advice):
    with pytest.raises(InvalidJob, match=advice):
        Queuety().register("faulty", handler, **config)


def test_the_decorator_needs_a_name():
    with pytest.raises(InvalidJob, match="needs a name"):
        Queuety().handler(in_a_thread)


def test_a_name_belongs_to_one_handler():
    app = Queuety()
    app.register("double", Double)
    app.register("double", Double)
    with pytest.raises(InvalidJob, match="already registered"):
        app.register("double", in_a_thread)


async def test_the_worker_s_settings_bind_a_job_from_a_producer_without_the_code(app):
    job_id = await app.dispatch("late")
    own = await app.dispatch("late").max_attempts(1)
    app.register("late", Double, queue="elsewhere", max_attempts=2, backoff=[500])
    assert await app.flush("default") == 2
    await advance(app, 400)
    assert await app.flush() == 0
    await advance(app, 101)
    assert await app.flush() == 1
    jobs = [await app.get(job_id), await app.get(own)]
    assert [(job.status, job.attempts) for job in jobs] == [("buried", 2), ("buried", 1)]


@pytest.fixture
def package(tmp_path, monkeypatch):
    root = tmp_path / f"shop_{abs(hash(tmp_path))}"
    (root / "billing").mkdir(parents=True)
    (root / "__init__.py").touch()
    (root / "__main__.py").write_text("raise SystemExit")
    (root / "billing/__init__.py").touch()
    (root / "billing/jobs.py").write_text(
        "from queuety_async import Job\nclass Bill(Job):\n    async def handle(self): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    return root


async def test_a_worker_imports_nothing_that_a_row_names_until_it_is_discovered(app, package):
    job_id = await app.dispatch(f"{package.name}.billing.jobs.Bill")
    assert await app.flush() == 0
    assert package.name not in sys.modules
    assert (await app.get(job_id)).attempts == 0
    assert "worker" in await app.explain(job_id)
    app.discover(package.name)
    assert await app.flush() == 1
    assert await counts(app) == {"completed": 1}


def test_discover_tells_a_missing_package_from_a_broken_module(package):
    with pytest.raises(ConfigurationError, match="no package"):
        Queuety().discover(f"{package.name}.absent")
    (package / "broken.py").write_text("import a_library_that_is_not_installed")
    with pytest.raises(ModuleNotFoundError, match="a_library_that_is_not_installed"):
        Queuety().discover(package.name)
